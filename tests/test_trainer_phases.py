"""The trainer's switch to SGD, moving average, stairs and finale, on a linear model."""

import math
from dataclasses import replace

import pytest
import torch

from sst.settings import RunSettings
from sst.training.batches import Batches, Finale, MixedIn
from sst.training.trainer import Job, learning_rate, train

INPUTS = torch.randn(8, 4, generator=torch.Generator().manual_seed(0))
SETTINGS = RunSettings(
    data=None, out=None, steps=6, batch_size=8, lr=0.05, schedule="constant", clip=None, save_every=2, sgd_after=3
)


class Identity(torch.nn.Linear):
    def loss(self, batch):
        return (self(batch["x"]) - batch["x"]).square().mean()


def exports(out, stop_at=None, **changes):
    out.mkdir(exist_ok=True)
    torch.manual_seed(0)
    model, saved = Identity(4, 4), []

    def export():
        if len(saved) == stop_at:
            raise KeyboardInterrupt
        saved.append(model.weight.detach().clone())

    train(Job(model, 8, lambda numbers: {"x": INPUTS[numbers]}, dict, export), replace(SETTINGS, out=out, **changes))
    return saved


def test_the_switch_and_the_average_equal_torchs_optimisers_in_turn(tmp_path):
    torch.manual_seed(0)
    model = Identity(4, 4)
    adamw = torch.optim.AdamW(model.parameters(), 0.05, weight_decay=1e-4)
    sgd = torch.optim.SGD(model.parameters(), 0.2, 0.9, weight_decay=1e-4, nesterov=True)
    average = model.weight.detach().clone()
    for step, optimiser in enumerate([adamw] * 3 + [sgd] * 3, 1):
        model.zero_grad()
        model.loss({"x": INPUTS}).backward()
        optimiser.step()
        average.lerp_(model.weight.detach(), 1 - 0.9 * (1 - math.exp(-step / 2000)))
    torch.testing.assert_close(exports(tmp_path / "plain", sgd_lr=0.2)[-1], model.weight, atol=1e-6, rtol=0)
    torch.testing.assert_close(exports(tmp_path / "ema", sgd_lr=0.2, ema=0.9)[-1], average, atol=1e-6, rtol=0)
    assert (average - model.weight).abs().max() > 1e-5


@pytest.mark.parametrize("stop_at", [1, 2])
def test_resuming_on_either_side_of_the_switch_changes_nothing(tmp_path, monkeypatch, stop_at):
    monkeypatch.setattr("sst.training.average._RAMP_STEPS", 1)
    with pytest.raises(KeyboardInterrupt):
        exports(tmp_path / "cut", stop_at, ema=0.9)
    resumed = exports(tmp_path / "cut", ema=0.9)
    assert len(resumed) == 3 - stop_at and torch.equal(resumed[-1], exports(tmp_path / "whole", ema=0.9)[-1])


def test_the_papers_schedule_falls_once_an_epoch():
    settings = replace(SETTINGS, schedule="linear-epochs", epochs=30, lr=1, sgd_after=10000, sgd_lr=10)
    rates = [learning_rate(settings, step, 30000) for step in (200, 1000, 1001, 15001)]
    assert rates == pytest.approx([1, 1, 29 / 30 * 0.99 + 0.01, 10 * (0.5 * 0.99 + 0.01)])


def test_the_finale_gathers_the_last_steps():
    batches = Batches(lambda _: "first", 8, MixedIn(), replace(SETTINGS, steps=10), Finale(lambda _: "last", 0.2))
    assert [batches[step][0] for step in range(10)] == ["first"] * 8 + ["last"] * 2


def test_the_averages_decay_can_rise_by_a_power(tmp_path):
    first, second = exports(tmp_path / "plain", steps=2, save_every=1)
    one, two = exports(tmp_path / "ema", steps=2, save_every=1, ema=0.9, ema_power=0.75)
    assert not torch.equal(one, first)
    torch.testing.assert_close(two, one.lerp(second, 3**-0.75))
