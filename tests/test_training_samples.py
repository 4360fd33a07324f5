import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from robot.actions import CODECS
from robot.episode import ArmTrack, Episode
from robot.frames import make_pose, rotation_from_vector
from robot.observation import Commander
from sst.data.samples import Samples, split_arms
from sst.data.statistics import action_scaling

ARMS = ("PSM1", "PSM2")
COMMANDERS = st.lists(st.tuples(*[st.sampled_from([0, 0, 0, 1, 2, 3])] * 2), max_size=8)


def wandering(commanders, seed):
    rng, n = np.random.default_rng(seed), len(commanders)
    arms = {}
    for name, commander in zip(ARMS, np.transpose(commanders), strict=True):
        pose = make_pose(rng.normal(0, 0.01, (n, 3)), rotation_from_vector(rng.normal(0, 0.2, (n, 3))))
        arms[name] = ArmTrack(make_pose((0.1, 0, 0)) @ pose, pose, rng.random(n), rng.random(n), commander)
    return Episode(None, None, np.arange(n), arms, {})


@pytest.mark.parametrize("codec", CODECS.values())
@given(first=COMMANDERS, second=COMMANDERS)
def test_valid_actions_are_the_demonstrators_unbroken_setpoints(codec, first, second):
    episodes = [wandering([(0, 0), (0, 0), *first], 0), wandering([(0, 0), *second], 1)]
    samples = Samples(episodes, ARMS, codec, 3)
    joined, joined_valid = samples.actions(np.arange(len(samples)))
    found = zip(split_arms(joined, 2), split_arms(joined_valid, 2), samples.states, strict=True)
    for episode in episodes:
        tracks = list(episode.arms.values())
        for t in range(len(episode) - 1):
            if all(arm.commander[t + 1] != Commander.DEMONSTRATOR for arm in tracks):
                continue
            actions, valid, state = next(found)
            assert state.tolist() == [jaw[t] for arm in tracks for jaw in (arm.measured_jaw, arm.setpoint_jaw)]
            for i, arm in enumerate(tracks):
                n = [*(arm.commander[t + 1 : t + 4] == Commander.DEMONSTRATOR), False].index(False)
                assert valid[i, :n].all() and not valid[i, n:].any()
                poses, jaws = codec.decode(arm.setpoint_pose[t], actions[i])
                np.testing.assert_allclose(poses[:n], arm.setpoint_pose[t + 1 : t + 1 + n], atol=1e-9)
                np.testing.assert_allclose(jaws[:n], arm.setpoint_jaw[t + 1 : t + 1 + n])
    assert next(found, None) is None

    scaling, masked = action_scaling(samples), np.ma.array(joined, mask=~joined_valid).reshape(-1, 2 * codec.width)
    np.testing.assert_allclose(scaling.mean, masked.mean(0), atol=1e-12)
    np.testing.assert_allclose(scaling.scale, np.maximum(masked.std(0), np.tile(codec.scale_floor, 2)))


@given(first=COMMANDERS, second=COMMANDERS, every=st.integers(1, 4))
def test_thinned_samples_keep_their_whole_chunks(first, second, every):
    episodes = [wandering([(0, 0), (0, 0), *first], 0), wandering([(0, 0), (0, 0), *second], 1)]
    whole, thinned = (Samples(episodes, ARMS, CODECS["step-delta"], 3, n) for n in (1, every))
    kept = np.concatenate([np.arange(len(steps)) % every == 0 for steps in whole.episode_steps])
    assert np.concatenate(thinned.episode_steps).tolist() == np.concatenate(whole.episode_steps)[kept].tolist()
    np.testing.assert_array_equal(thinned.states, whole.states[kept])
    np.testing.assert_array_equal(thinned.actions(np.arange(len(thinned))), whole.actions(np.flatnonzero(kept)))
