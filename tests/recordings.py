"""Small recordings whose motion is known at every instant, and predictors to go with them."""

from pathlib import Path

import numpy as np

from robot.actions import CODECS
from robot.episode import ArmTrack, CameraTrack, Episode, EpisodeInfo
from robot.frames import interpolate, make_pose, rotation_from_vector
from robot.images import encode_jpeg
from robot.interfaces import ActionChunk
from robot.observation import LEFT, RIGHT
from robot.timing import locate

TRAIL = make_pose((0.002, -0.003, 0.001), rotation_from_vector((0.02, 0, 0.03)))


def winding(time):
    """Turns round and round, so its quaternion has to change sign."""
    position = 0.02 * np.stack([np.sin(time), np.cos(0.7 * time), np.sin(0.3 * time)], axis=-1) + (0.01, 0.02, 0.1)
    spin = rotation_from_vector(np.outer(time, (0.3, 0.5, 0.7)))
    return make_pose(position, spin @ rotation_from_vector(np.outer(np.sin(time), (0.3, 0, 0)))), 0.6 * np.sin(time)


def straight(time):
    """10 mm/s along x, and 0.1 rad/s about z."""
    return make_pose(np.outer(time, (0.01, 0, 0)), rotation_from_vector(np.outer(time, (0, 0, 0.1)))), 0.1 * time


def idle(time):
    return straight(0 * time)


def frame(number):
    return np.full((8, 8, 3), 4 * number % 256, np.uint8)


def make_episode(time, paths=None, camera_time=None, name="episode"):
    time = np.asarray(time, float)
    arms = {}
    for arm, path in (paths or {"PSM1": winding}).items():
        pose, jaw = path(time)
        arms[arm] = ArmTrack(pose @ TRAIL, pose, np.maximum(jaw, 0), jaw, np.zeros(len(time), np.uint8))
    camera_time = time if camera_time is None else camera_time
    camera = CameraTrack([encode_jpeg(frame(n)) for n in np.unique(camera_time, return_inverse=True)[1]], camera_time)
    return Episode(Path(name), EpisodeInfo("test", "ECM", 10.0), time, arms, {LEFT: camera, RIGHT: camera})


class Scripted:
    """A predictor made from a function of the newest observation."""

    def __init__(self, answer):
        self.answer = answer

    def reset(self):
        self.seen = []

    def predict(self, observations):
        self.seen.append(observations[-1])
        return self.answer(observations[-1])


def oracle(episode, codec="step-delta", steps=10, rate_hz=10.0):
    """Answers with the episode's own actions, encoded from its own setpoints, never from the robot's."""

    def answer(observation):
        time = observation.time + np.arange(steps + 1) / rate_hz
        before, after, fraction = locate(episode.time, time)
        actions = {}
        for name, arm in episode.arms.items():
            poses = interpolate(arm.setpoint_pose[before], arm.setpoint_pose[after], fraction)
            jaws = np.interp(time, episode.time, arm.setpoint_jaw)
            actions[name] = CODECS[codec].encode(poses[0], poses[1:], jaws[1:]).astype(np.float32)
        return ActionChunk(actions, codec, rate_hz)

    return Scripted(answer)


def motionless(codec="step-delta", steps=10):
    def answer(observation):
        still = np.tile(np.eye(4), (steps, 1, 1))
        actions = {
            name: CODECS[codec].encode(np.eye(4), still, np.full(steps, arm.setpoint_jaw))
            for name, arm in observation.arms.items()
        }
        return ActionChunk(actions, codec, 10.0)

    return Scripted(answer)
