import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from robot import frames
from robot.kinematics import JOINT_MAX, JOINT_MIN, forward_kinematics, inverse_kinematics, link_poses

seeds = st.integers(0, 2**32 - 1)


def random_joints(seed):
    joints = np.random.default_rng(seed).uniform(JOINT_MIN, JOINT_MAX)
    joints[2] = max(joints[2], 0.06)  # The dVRK refuses Cartesian goals with the wrist inside the cannula.
    return joints


def random_poses(seed, count):
    rng = np.random.default_rng(seed)
    return frames.make_pose(rng.normal(size=(count, 3)), frames.rotation_from_vector(rng.normal(size=(count, 3))))


def test_forward_kinematics_gives_the_dvrk_check_values():
    straight = forward_kinematics([0, 0, 0.12, 0, 0, 0])
    np.testing.assert_allclose(straight[:3], [[0, 1, 0, 0], [1, 0, 0, 0], [0, 0, -1, -0.1135]], atol=1e-9)
    bent = forward_kinematics([0.3, -0.2, 0.15, 0.5, 0.4, -0.3])
    np.testing.assert_allclose(bent[:3, 3], [0.0399, 0.0253, -0.1348], atol=5e-5)


@given(seeds)
def test_inverse_kinematics_undoes_forward_kinematics(seed):
    joints = random_joints(seed)
    np.testing.assert_allclose(inverse_kinematics(forward_kinematics(joints), joints[3] + 1), joints, atol=1e-8)


@given(seeds)
def test_the_shaft_passes_through_the_remote_centre(seed):
    shaft = link_poses(random_joints(seed))[3]
    np.testing.assert_allclose(np.cross(shaft[:3, 2], shaft[:3, 3]), 0, atol=1e-12)


@given(seeds)
def test_poses_obey_their_laws(seed):
    a, b = random_poses(seed, 2)
    np.testing.assert_allclose(frames.invert(a @ b), frames.invert(b) @ frames.invert(a), atol=1e-12)
    np.testing.assert_allclose(frames.displace(a, *frames.displacement(a, b)), b, atol=1e-12)
    middle = frames.interpolate(a, b, 0.5)
    np.testing.assert_allclose(frames.displacement(a, middle), frames.displacement(middle, b), atol=1e-9)


@given(seeds)
def test_a_quaternion_and_its_negative_are_one_pose(seed):
    poses = random_poses(seed, 3)
    flipped = frames.xyz_xyzw_from_pose(poses) * [1, 1, 1, -1, -1, -1, -1]
    np.testing.assert_allclose(frames.pose_from_xyz_xyzw(flipped), poses, atol=1e-12)


@given(seeds, st.sampled_from([0, 1e-9, 1e-3, 1, 3, np.pi - 1e-7]))
def test_rotations_agree_with_scipys(seed, angle):
    axes = np.vstack([np.random.default_rng(seed).normal(size=(4, 3)), np.eye(3)])
    vectors = angle * axes / np.linalg.norm(axes, axis=1, keepdims=True)
    expected = Rotation.from_rotvec(vectors)
    np.testing.assert_allclose(frames.rotation_from_vector(vectors), expected.as_matrix(), atol=1e-14)
    np.testing.assert_allclose(frames.vector_from_rotation(expected.as_matrix()), vectors, atol=1e-14)
    stored = frames.xyz_xyzw_from_pose(frames.make_pose(rotation=expected.as_matrix()))
    np.testing.assert_allclose(stored[:, 3:], expected.as_quat(canonical=True), atol=1e-14)
