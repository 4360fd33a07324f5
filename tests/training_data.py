"""Tiny made-up demonstrations: PSM1 moves steadily towards the side on which a bright patch stands; PSM2 is idle."""

import cv2
import numpy as np

from robot.camera import StereoCalibration
from robot.episode import EpisodeInfo
from robot.episode_file import EpisodeWriter
from robot.frames import make_pose, rotation_from_vector
from robot.observation import ArmState, Commander, Image, Observation
from sst.data.pair_files import StoredPair, write_pair

SIZE = (32, 64)
CALIBRATION = StereoCalibration.rectified(SIZE, 60.0, 0.005)


def write_episode(path, number, *, steps=16, size=SIZE, arms=("PSM1", "PSM2"), eyes=("left", "right"), **changes):
    speed = changes.pop("speed", 0.001) * (-1) ** number
    commanders = changes.pop("commanders", {})
    info = {"task": "reach", "pose_frame": "ECM", "rate_hz": 10.0, "calibration": CALIBRATION, "success": True}
    rng = np.random.default_rng(number)
    with EpisodeWriter(path, EpisodeInfo(**info | changes)) as writer:
        for step in range(steps):
            left = rng.integers(0, 40, (*size, 3), np.uint8)
            left[8:24, 8 + 32 * (number % 2) :][:, :16] = (255, 0, 0) if number % 2 else (0, 255, 0)
            images = {eye: Image(np.roll(left, -4 * i, 1), step / 10) for i, eye in enumerate(eyes)}
            moving = make_pose((speed * step, 0.001 * number, 0.1), rotation_from_vector((0, 0, 10 * speed * step)))
            commander = commanders.get(step, Commander.DEMONSTRATOR)
            states = [ArmState(pose, pose, 0.5, 0.5, None, commander) for pose in (moving, make_pose((0, 0, 0.1)))]
            writer.add(Observation(step / 10, images, dict(zip(arms, states, strict=False))))
    return path


def write_walls(folder):
    """Textured walls that face the camera, each at its own distance."""
    rng = np.random.default_rng(0)
    for number, disparity in enumerate([4, 8, 6, 10, 8, 12]):
        left = cv2.resize(rng.integers(0, 256, (8, 16, 3), np.uint8), SIZE[::-1])
        depths = np.full((2, *SIZE), 60 * 0.005 / disparity)
        write_pair(
            folder / str(number), StoredPair(np.stack([left, np.roll(left, -disparity, 1)]), depths, CALIBRATION)
        )
    return folder
