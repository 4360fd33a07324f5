"""The trainer, on a linear model whose right answers are known."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from sst.settings import TrainingSettings
from sst.training.batches import Batches, MixedIn
from sst.training.trainer import Job, learning_rate, train

INPUTS = torch.randn(20, 8, generator=torch.Generator().manual_seed(0))
SETTINGS = TrainingSettings(data=None, out=None, steps=5, batch_size=8, lr=0.05, clip=0.5)


class Identity(torch.nn.Linear):
    def loss(self, batch):
        return (self(batch["x"]) - batch["x"]).square().mean()


def trained(out, **changes):
    out.mkdir()
    torch.manual_seed(0)
    model = Identity(8, 8)
    job = Job(
        model,
        samples=len(INPUTS),
        gather=lambda numbers: {"x": INPUTS[numbers]},
        validate=lambda: {"error": model.loss({"x": INPUTS}).item()},
        export=lambda: None,
    )
    return train(job, replace(SETTINGS, out=out, **changes))[1], model.state_dict()


@pytest.mark.parametrize("optimiser", ["adamw", "muon"])
def test_accumulated_batches_equal_one_large_batch(tmp_path, optimiser):
    large = trained(tmp_path / "large", optimiser=optimiser)
    torch.testing.assert_close(trained(tmp_path / "parts", optimiser=optimiser, batch_size=2, accumulate=4), large)
    assert trained(tmp_path / "small", optimiser=optimiser, batch_size=2)[0] != pytest.approx(large[0])


@pytest.mark.parametrize(("steps", "warm_up"), [(1000, 50), (100_000, 200)])
def test_the_linear_schedule_rises_briefly_and_falls_to_a_hundredth(steps, warm_up):
    settings, places = replace(SETTINGS, schedule="linear", lr=2), (1, warm_up, (warm_up + steps) // 2, steps)
    assert [learning_rate(settings, step, steps) for step in places] == pytest.approx([2 / warm_up, 2, 1.01, 0.02])


@given(st.integers(1, 40), st.integers(1, 400), st.floats(0.05, 0.95), st.integers(1, 3))
def test_a_second_set_fills_its_share_whatever_its_size(first, second, share, accumulate):
    settings = replace(SETTINGS, steps=None, epochs=2, accumulate=accumulate)
    batches = Batches(lambda numbers: numbers, first, MixedIn(second, share), settings)
    steps = np.array([np.concatenate(batches[step]) for step in range(batches.steps)])
    assert np.abs((steps >= first).sum(1) - share * 8 * accumulate).max() <= 1
    counts = np.bincount(steps.ravel(), minlength=first + second)
    assert counts[:first].min() >= 2 and np.ptp(counts[:first]) <= 1 and np.ptp(counts[first:]) <= 1
