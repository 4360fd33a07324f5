"""One small known recording, which each layout's test writer stores and its reader must give back."""

from pathlib import Path

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from robot.episode import ArmTrack, CameraTrack, Episode, EpisodeInfo
from robot.frames import displacement, make_pose
from robot.images import encode_jpeg

STEPS, RATE_HZ, SIZE = 24, 30, (64, 96)
START_NS = 1_700_000_000_123_456_789


def known_motion(seed=0, steps=STEPS, arms=("PSM1", "PSM2")):
    """Two arms whose setpoints lead their measured poses, jaws that squeeze, joints, and JPEG frames of both eyes."""
    time = np.arange(steps) * 10**9 // RATE_HZ / 1e9
    tracks = {}
    for name in arms:
        phase = np.random.default_rng([seed, int(name[-1])]).uniform(0, 6, 6)
        jaw = 0.3 + 0.6 * np.cos(4 * time + phase[0] / 12)
        joints = 0.1 + 0.05 * np.sin(time[:, None] + phase)
        tracks[name] = ArmTrack(
            _poses(time - 0.1, phase), _poses(time, phase), jaw.clip(0), jaw, np.zeros(steps, np.uint8), joints
        )
    cameras = {
        eye: CameraTrack([encode_jpeg(_frame(seed, step, shift)) for step in range(steps)], time)
        for eye, shift in (("left", 0), ("right", 6))
    }
    info = EpisodeInfo("needle_pickup", "ECM", RATE_HZ, start_ns=START_NS + seed * 10**11)
    return Episode(Path(f"motion_{seed}"), info, time, tracks, cameras)


def stamps_ns(episode):
    return episode.info.start_ns + np.rint(episode.time * 1e9).astype(np.int64)


def assert_same_motion(episode, expected=None, setpoints=True):
    """Poses within 1 µm and 10 µrad, and the right frame of the right eye in the right colours, even after H.264.

    `setpoints=False` is for layouts that store none.
    """
    expected = expected or known_motion()
    assert len(episode) == len(expected) and sorted(episode.arms) == sorted(expected.arms)
    np.testing.assert_allclose(episode.time - episode.time[0], expected.time, atol=1e-6, rtol=0)
    for name, want in expected.arms.items():
        for side in ("measured", "setpoint") if setpoints else ("measured",):
            got = episode.arms[name]
            shift, turn = displacement(getattr(got, f"{side}_pose"), getattr(want, f"{side}_pose"))
            assert np.linalg.norm(shift, axis=1).max() < 1e-6, f"{name}'s {side} position"
            assert np.linalg.norm(turn, axis=1).max() < 1e-5, f"{name}'s {side} rotation"
            np.testing.assert_allclose(getattr(got, f"{side}_jaw"), getattr(want, f"{side}_jaw"), atol=1e-5, rtol=0)
    for eye in ("left", "right"):
        for step in (0, len(expected) // 2, len(expected) - 1):
            difference = np.abs(episode.rgb(eye, step).astype(int) - expected.rgb(eye, step)).mean()
            assert difference < 10, f"the {eye} frame at step {step} differs by {difference:.1f}"


def _poses(time, phase):
    waves = np.sin(2 * time[:, None] + phase)
    return make_pose(
        (0, 0, 0.08) + 0.01 * waves[:, :3], Rotation.from_rotvec((0, 2.5, 0) + 0.3 * waves[:, 3:]).as_matrix()
    )


def _frame(seed, step, disparity):
    """A reddish texture that slides four pixels a step."""
    height, width = SIZE
    grey = cv2.resize(np.random.default_rng(seed).uniform(0, 190, (height // 4, width // 4)), (width, height))
    return (np.roll(grey, 4 * step - disparity, axis=1)[..., None] + (60, 20, 0)).astype(np.uint8)
