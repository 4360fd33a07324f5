import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from robot.actions import CODECS
from robot.frames import make_pose, rotation_from_vector


def random_poses(rng, *shape):
    return make_pose(rng.normal(0, 0.1, (*shape, 3)), rotation_from_vector(rng.normal(0, 2, (*shape, 3))))


@pytest.mark.parametrize("codec", CODECS.values(), ids=CODECS)
@given(seed=st.integers(0, 999), leading=st.sampled_from([(), (1,), (3, 2)]), steps=st.integers(1, 20))
def test_decoding_undoes_encoding(codec, seed, leading, steps):
    rng = np.random.default_rng(seed)
    anchor, poses = random_poses(rng, *leading), random_poses(rng, *leading, steps)
    jaws = rng.normal(size=(*leading, steps))
    actions = codec.encode(anchor, poses, jaws)
    assert actions.shape == (*leading, steps, *codec.scale_floor.shape) == (*leading, steps, codec.width)
    decoded_poses, decoded_jaws = codec.decode(anchor, actions)
    np.testing.assert_allclose(decoded_poses, poses, atol=1e-9)
    np.testing.assert_array_equal(decoded_jaws, jaws)


def test_a_hand_worked_case():
    """Translations are in the pose frame, and turns in the tool's own."""
    anchor = make_pose((1, 2, 3), rotation_from_vector((np.pi / 2, 0, 0)))
    turns = rotation_from_vector([(0, 0, 0.1), (0, 0, 0.3)])
    poses, jaws = make_pose([(1, 2.5, 3), (1, 2.5, 5)], anchor[:3, :3] @ turns), np.array([0.4, -0.2])
    expected = [[0, 0.5, 0, 0, 0, 0.1, 0.4], [0, 0, 2, 0, 0, 0.2, -0.2]]
    np.testing.assert_allclose(CODECS["step-delta"].encode(anchor, poses, jaws), expected, atol=1e-12)
    c, s = np.cos(0.3), np.sin(0.3)
    expected = [0, 0.5, 2, c, s, 0, -s, c, 0, -0.2]
    np.testing.assert_allclose(CODECS["hybrid-relative"].encode(anchor, poses, jaws)[1], expected, atol=1e-12)


@pytest.mark.parametrize("codec", CODECS.values(), ids=CODECS)
@given(seed=st.integers(0, 999))
def test_any_prediction_decodes_to_rotations(codec, seed):
    actions = np.random.default_rng(seed).normal(0, 3, (8, codec.width))
    rotations = codec.decode(np.eye(4), actions)[0][:, :3, :3]
    np.testing.assert_allclose(rotations @ rotations.swapaxes(1, 2), np.tile(np.eye(3), (8, 1, 1)), atol=1e-9)
    np.testing.assert_allclose(np.linalg.det(rotations), 1)
