"""Faults to plant in a clean two-eyed episode whose PSM1 moves. `FAULTS` gives each one's kind and severity."""

from dataclasses import replace

import cv2
import numpy as np

from robot.episode import ArmTrack, CameraTrack
from robot.frames import make_pose
from robot.images import encode_jpeg

EYES = ("left", "right")


def loaded(episode):
    cameras = {name: CameraTrack(list(track.frames), track.time) for name, track in episode.cameras.items()}
    return replace(episode, cameras=cameras)


def uncalibrated(episode):
    return replace(episode, info=replace(episode.info, calibration=None))


def with_frames(episode, **frames):
    return replace(episode, cameras=episode.cameras | {k: CameraTrack(x, episode.time) for k, x in frames.items()})


def showing(episode, steps, eyes=EYES):
    """Step t shows the frame of `steps[t]`."""
    return with_frames(episode, **{eye: [episode.cameras[eye].frames[step] for step in steps] for eye in eyes})


def repainted(episode, paint, eyes=EYES):
    """`paint` takes a frame, and how far through the episode it is."""
    shares = list(enumerate(np.linspace(0, 1, len(episode))))
    return with_frames(episode, **{e: [encode_jpeg(paint(episode.rgb(e, i), x)) for i, x in shares] for e in eyes})


def only_steps(episode, steps):
    arms = {k: ArmTrack(*(x if x is None else x[steps] for x in vars(arm).values())) for k, arm in episode.arms.items()}
    cameras = {k: CameraTrack([x.frames[i] for i in steps], x.time[steps]) for k, x in episode.cameras.items()}
    return replace(episode, time=episode.time[steps], arms=arms, cameras=cameras)


def with_psm1(episode, pose=lambda poses: poses, jaw=lambda jaws: jaws):
    arm = episode.arms["PSM1"]
    values = pose(arm.measured_pose), pose(arm.setpoint_pose), jaw(arm.measured_jaw), jaw(arm.setpoint_jaw)
    return replace(episode, arms=episode.arms | {"PSM1": ArmTrack(*values, arm.commander, arm.joints)})


def lagged(episode, frames):
    """The video is this many frames late. The steps that this leaves without one are cut."""
    steps = np.arange(len(episode))
    late = showing(episode, (steps - frames).clip(0, steps[-1]))
    return only_steps(late, steps[(steps - frames >= 0) & (steps - frames <= steps[-1])])


def frozen(episode, start, end, eyes):
    steps = np.arange(len(episode))
    first, last = (int(share * len(episode)) for share in (start, end))
    return showing(episode, np.where((steps > first) & (steps <= last), first, steps), eyes)


def swapped(episode):
    return with_frames(episode, left=episode.cameras["right"].frames, right=episode.cameras["left"].frames)


def _moved(rgb, x=0.0, y=0.0, zoom=1.0):
    height, width, _ = rgb.shape
    move = cv2.getRotationMatrix2D((width / 2, height / 2), 0, zoom)
    move[:, 2] += np.multiply((x, y), width)
    return cv2.warpAffine(rgb, move, (width, height), borderMode=cv2.BORDER_REFLECT)


def _noisy(rgb, share):
    return (rgb + np.random.default_rng(int(1000 * share)).normal(0, 2, rgb.shape)).clip(0, 255).astype(np.uint8)


def _steps(episode):
    return np.arange(len(episode))


def _stepping_back(episode):
    time = episode.time.copy()
    time[[10, 11]] = time[[11, 10]]
    return replace(episode, time=time)


def _stale(episode):
    """As a recorder writes a camera that died: the same frame, with the same stamp."""
    right, steps = episode.cameras["right"], np.minimum(_steps(episode), 3)
    stale = CameraTrack([right.frames[step] for step in steps], right.time[steps])
    return replace(episode, cameras=episode.cameras | {"right": stale})


def _still(values):
    return values[[0] * len(values)]


# By name: the finding's kind, whether it blocks, and what plants it.
FAULTS = {
    "gap": ("gap", False, lambda e: only_steps(e, np.delete(_steps(e), range(12, 19)))),
    "dropped frames": ("rate", False, lambda e: only_steps(e, np.delete(_steps(e), np.s_[3::4]))),
    "doubled frames": ("rate", False, lambda e: showing(e, _steps(e) // 2 * 2)),
    "frozen eye": ("frozen-camera", True, lambda e: frozen(e, 0, 1, ["right"])),
    "frozen noisy eye": ("frozen-camera", True, lambda e: repainted(frozen(e, 0.1, 0.7, ["left"]), _noisy, ["left"])),
    "stale eye": ("frozen-camera", True, _stale),
    "briefly frozen eye": ("frozen-camera", False, lambda e: frozen(e, 0.05, 0.25, ["right"])),
    "frozen eyes": ("frozen-camera", True, lambda e: frozen(e, 0, 1, EYES)),
    "stalled video": ("frozen-camera", False, lambda e: frozen(e, 0.05, 0.3, EYES)),
    "frozen wrist": (
        "frozen-camera",
        False,
        lambda e: with_frames(e, wrist_psm1=e.cameras["left"].frames[:1] * len(e)),
    ),
    "missing eye": ("missing-eye", True, lambda e: replace(e, cameras={"left": e.cameras["left"]})),
    "black eye": ("missing-eye", True, lambda e: repainted(e, lambda rgb, _: 0 * rgb, ["right"])),
    "no images": ("no-images", True, lambda e: replace(e, cameras={})),
    "identical eyes": ("identical-eyes", True, lambda e: with_frames(e, right=e.cameras["left"].frames)),
    "swapped eyes": ("swapped-eyes", True, swapped),
    "swapped uncalibrated eyes": ("swapped-eyes", False, lambda e: swapped(uncalibrated(e))),
    "stamps step back": ("stamps-step-back", True, _stepping_back),
    "millimetres": ("units", True, lambda e: with_psm1(e, lambda x: make_pose(1000 * x[:, :3, 3], x[:, :3, :3]))),
    "degrees": ("units", True, lambda e: with_psm1(e, jaw=np.degrees)),
    "idle arms": ("idle-arm", False, lambda e: with_psm1(e, _still, _still)),
    "no grip": ("jaw-never-grips", False, lambda e: with_psm1(e, jaw=lambda jaw: jaw.clip(0))),
    "endoscope's pose": (
        "moving-endoscope",
        False,
        lambda e: replace(e, endoscope_pose=make_pose(np.linspace((0, 0, 0), (0.005, 0, 0), len(e)))),
    ),
    "panning": ("moving-endoscope", False, lambda e: repainted(e, lambda rgb, share: _moved(rgb, x=0.06 * share))),
    "bumped": ("moving-endoscope", False, lambda e: repainted(e, lambda rgb, x: _moved(rgb, y=0.05 * (x > 0.5)))),
    "zooming": ("moving-endoscope", False, lambda e: repainted(e, lambda rgb, x: _moved(rgb, zoom=1 + 0.15 * x))),
    "misfit": ("calibration", True, lambda e: repainted(e, lambda rgb, _: _moved(rgb, y=0.02), ["right"])),
}
