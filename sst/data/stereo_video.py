"""Stereo frames from episodes, two folders of images, two videos, or one video of both eyes."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import cast

import numpy as np

from robot.calibration_files import read_calibration
from robot.camera import StereoCalibration, size_text
from robot.episode import Episode
from robot.episode_notices import BLOCKING
from robot.errors import InputError
from robot.eye_alignment import Pair
from robot.observation import LEFT, RIGHT
from robot.timing import SAME_TIME_S
from sst.data.episodes import open_episodes
from sst.data.reading import ReadSettings
from sst.data.video_file import Half, VideoFile, half_of
from sst.image_files import read_eyes

_IMAGES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp")
_VIDEOS = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".ts", ".mts", ".wmv")
_MAX_SKEW_S = 0.02  # Eyes captured further apart than this show different moments.


@dataclass(frozen=True)
class Recording:
    source: Path
    length: int  # In frames.
    frames: Sequence[int]  # The ones sampled.
    read: Callable[[int], Pair]  # (H, W, 3) uint8 RGB
    calibration: StereoCalibration | None = None


def open_recordings(
    paths: Sequence[Path],
    every_s: float,
    calibration_files: Sequence[Path] = (),
    eyes: str | None = None,
    rate_hz: float | None = None,
    settings: ReadSettings | None = None,
    select: Sequence[str] = (),
) -> list[Recording]:
    """`paths` is one source, or the left eye's and the right eye's.

    `eyes` is their arrangement in a single video, such as "left-right". Without `rate_hz`, folders give every image.
    """
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} does not exist. Name episodes, folders of images, or videos.")
    videos = [path.is_file() and path.suffix.lower() in _VIDEOS for path in paths]
    if eyes and videos != [True]:
        raise InputError("--eyes is for one video that holds both eyes. Leave it out.")
    episodes = videos == [False] and not _eye_folders(paths[0])
    if not episodes and (select or settings not in (None, ReadSettings())):
        raise InputError("--select and --read.* are for episodes, not for plain videos or images. Leave them out.")
    if videos == [True]:
        recordings = [_from_one_video(paths[0], eyes, every_s)]
    elif videos == [True, True]:
        recordings = [_from_two_videos(paths[0], paths[1], every_s)]
    elif len(paths) == 2 and all(path.is_dir() for path in paths):
        recordings = [_from_images(paths[0], paths[1], every_s, rate_hz)]
    elif len(paths) != 1:
        raise InputError("Name one source, or two videos or two folders of images: the left eye's, then the right's.")
    elif folders := _eye_folders(paths[0]):
        recordings = [_from_images(*folders, every_s, rate_hz)]
    else:
        recordings = [_from_episode(x, every_s) for x in open_episodes(paths[0], (), settings, BLOCKING, select)]
    if not calibration_files:
        return recordings
    calibration_for = cache(partial(read_calibration, calibration_files))
    return [replace(x, calibration=calibration_for(x.read(x.frames[0])[0].shape[:2])) for x in recordings]


def _sampled(times: np.ndarray, every_s: float) -> list[int]:
    """The first frame of each period."""
    periods = np.floor((times - times[0] + SAME_TIME_S) / every_s) if every_s else times
    return np.unique(periods, return_index=True)[1].tolist()


def _from_episode(episode: Episode, every_s: float) -> Recording:
    if not episode.cameras.keys() >= {LEFT, RIGHT}:
        raise InputError(f"{episode.source} lacks the left or the right eye's video. Depth needs both.")
    times = episode.cameras[LEFT].time
    steps = np.flatnonzero(np.abs(times - episode.cameras[RIGHT].time) <= _MAX_SKEW_S)
    if not len(steps):
        raise InputError(
            f"{episode.source}: the eyes' frames are never within {_MAX_SKEW_S * 1000:.0f} ms of each other. "
            "Check the cameras' clocks."
        )

    def read(step: int) -> Pair:
        return episode.rgb(LEFT, step), episode.rgb(RIGHT, step)

    frames = steps[_sampled(times[steps], every_s)].tolist()
    return Recording(episode.source, len(episode), frames, read, episode.info.calibration)


def _eye_folders(folder: Path) -> tuple[Path, Path] | None:
    """None for a JHU episode too, whose table says which images belong together."""
    children = [path for path in folder.glob("*") if not path.name.startswith(".")]
    left, right = (
        [x for x in children if x.is_dir() and eye in x.name.lower() and _images(x)] for eye in (LEFT, RIGHT)
    )
    if not (left and right) or any(path.name.lower().startswith("ee_csv") for path in children):
        return None
    if len(left + right) > 2 or left == right:
        names = ", ".join(sorted({path.name for path in left + right}))
        raise InputError(f"{folder} holds {names}. Name the left eye's folder, then the right eye's.")
    return left[0], right[0]


def _images(folder: Path) -> list[Path]:
    return [path for path in folder.iterdir() if path.suffix.lower() in _IMAGES and not path.name.startswith(".")]


def _numbered(folder: Path) -> dict[tuple[int, ...], Path]:
    """A folder's images, by the numbers in their names."""
    images: dict[tuple[int, ...], Path] = {}
    for path in sorted(_images(folder)):
        other = images.setdefault(tuple(map(int, re.findall("[0-9]+", path.stem))), path)
        if other != path:
            raise InputError(f"{other} and {path.name} have no numbers that tell them apart. Number the frames.")
    if not images:
        raise InputError(f"{folder} holds no images. Name the left eye's folder, then the right eye's.")
    return images


def _from_images(left: Path, right: Path, every_s: float, rate_hz: float | None) -> Recording:
    one, two = _numbered(left), _numbered(right)
    if unpaired := one.keys() ^ two.keys():
        raise InputError(
            f"{(one | two)[min(unpaired)]} has no image of the same number for the other eye ({len(unpaired)} such in "
            "all). Give each pair one number, and move the rest away."
        )
    numbers = sorted(one)
    frames = _sampled(np.arange(len(numbers)) / rate_hz, every_s) if rate_hz else range(len(numbers))
    return Recording(left, len(numbers), frames, lambda frame: read_eyes(one[numbers[frame]], two[numbers[frame]]))


def _from_two_videos(left: Path, right: Path, every_s: float) -> Recording:
    one, two = VideoFile(left), VideoFile(right)
    if len(one.times) != len(two.times):
        raise InputError(
            f"{left} has {len(one.times)} frames but {right} has {len(two.times)}, so they cannot be paired. "
            "Cut both to the same moments."
        )
    return Recording(left, len(one.times), _sampled(one.times, every_s), lambda n: (one.read(n), two.read(n)))


def _from_one_video(path: Path, eyes: str | None, every_s: float) -> Recording:
    video = VideoFile(path)
    if eyes is None:  # Recorders write either order, and swapped eyes turn depth inside out without any sign.
        raise InputError(
            f"{path} is one video, of {size_text(video.read(0).shape[:2])}. Say where the left eye is with "
            "--eyes left-right, right-left, top-bottom or bottom-top, or name the right eye's video after it."
        )
    halves = cast(list[Half], eyes.split("-"))

    def read(frame: int) -> Pair:
        both = video.read(frame)
        return half_of(both, halves[0]), half_of(both, halves[1])

    return Recording(path, len(video.times), _sampled(video.times, every_s), read)
