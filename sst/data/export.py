"""Write episodes of any layout as a LeRobot v3.0 dataset."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast

import numpy as np

from robot.camera import Size, size_text
from robot.episode import Episode, resample
from robot.episode_notices import BLOCKING, MISSING_EYE, NO_IMAGES
from robot.errors import InputError
from robot.frames import xyz_xyzw_from_pose
from robot.observation import Commander
from sst.data.episodes import calibrated, scan_episodes, show_notices, usable
from sst.data.export_tables import Converted, Tables, video_path
from sst.data.export_video import video_feature, write_video
from sst.data.layouts.lerobot_extras import describe, extra_columns
from sst.data.layouts.lerobot_folder import IMAGES
from sst.data.layouts.lerobot_names import jhu_names
from sst.data.layouts.open_h import ACTION, JHU_CAMERAS, STATE
from sst.data.reading import ReadSettings
from sst.data.selection import Selection, labels_of
from sst.files import check_empty
from sst.parallel import map_jobs
from sst.progress import note

_EXACT_FOR_S = 2048  # Later, a float32 timestamp is off by more than LeRobot's default tolerance.


@dataclass(frozen=True)
class _Plan:
    """What all the episodes share."""

    count: int
    fps: int
    sizes: dict[str, Size]  # By camera.
    quaternions: dict[str, np.ndarray]  # By arm: the one to whose sign all its others are matched.
    extras: dict[str, np.ndarray]  # By feature: a row of zeros, for the episodes that lack it.


def export(
    source: Path,
    out: Path,
    settings: ReadSettings,
    calibration_files: Sequence[Path] = (),
    select: Sequence[str] = (),
    fps: int | None = None,
    cameras: Sequence[str] | None = None,
    workers: int | None = None,
) -> dict[str, Any]:
    """Reads the source twice, so that every refusal comes before any encoding and no episode stays in memory."""
    selection = Selection(select)

    def episodes() -> Iterator[Episode]:
        labels = []
        for found in scan_episodes(source, settings):
            labels.append(labels_of(usable(found, BLOCKING).info))
            if selection.takes(labels[-1]):
                yield calibrated(usable(found, (NO_IMAGES, MISSING_EYE)), calibration_files)
        selection.check(labels)

    check_empty(out)
    target = out.resolve()
    if target.is_relative_to(source.resolve()):
        raise InputError(f"{out} is inside {source}, whose episodes would then be read twice. Give another --out.")
    plan = _plan(episodes(), fps, cameras)
    target.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(".partial", f".{target.name}.", target.parent) as staging:
        tables = Tables(Path(staging) / "dataset", plan.fps, _features(plan))
        jobs = cast(Sequence[tuple[int, Episode]], _Numbered(episodes, plan.count))
        failures, mixed = [], 0
        for index, done in enumerate(map_jobs(partial(_convert, tables.root, plan), jobs, "Exporting", workers)):
            tables.add(done)
            failures += [index] if done.failed else []
            mixed += done.others_moved
        if tables.episodes != plan.count:
            raise InputError(f"Episodes were added to {source} or removed during the export. Run it again.")
        tables.finish()
        check_empty(out)
        tables.root.rename(target)
    if failures:
        note(
            f"{len(failures)} episodes are failures, and LeRobot trains on all unless it is given a list. "
            f"To leave them out, their numbers are: {', '.join(map(str, failures))}."
        )
    if mixed:
        note(f"In {mixed} episodes a policy or a deliberate disturbance moves an arm: see sst.<arm>.commander.")
    return {
        "out": str(out),
        "episodes": tables.episodes,
        "frames": tables.frames,
        "fps": plan.fps,
        "cameras": [_camera_key(camera) for camera in plan.sizes],
        "failures": failures,
    }


@dataclass(frozen=True)
class _Numbered:
    """As much of a sequence as `map_jobs` needs."""

    episodes: Callable[[], Iterator[Episode]]
    count: int

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[tuple[int, Episode]]:
        return enumerate(self.episodes())


def _plan(episodes: Iterable[Episode], fps: int | None, cameras: Sequence[str] | None) -> _Plan:
    def sizes(episode: Episode) -> dict[str, Size]:
        if absent := sorted(set(cameras or ()) - set(episode.cameras)):
            raise InputError(
                f"{episode.source} has no {absent[0]} camera for --cameras, only: {', '.join(episode.cameras)}."
            )
        names = sorted(set(episode.cameras if cameras is None else cameras))
        return {name: cast(Size, episode.rgb(name, 0).shape[:2]) for name in names}

    def facts(episode: Episode) -> dict[str, str]:
        """Each with its remedy."""
        found, apart = sizes(episode), "export each kind by itself"
        return {
            f"the arms {', '.join(sorted(episode.arms))}": f"choose with --read.arms, or {apart}",
            f"poses in the frame {episode.info.pose_frame}": apart,
            f"the cameras [{', '.join(found)}]": "name those that all have with --cameras",
            f"images of [{', '.join(map(size_text, found.values()))}]": apart,
        }

    first, expected, rates, notices = None, {}, [], []
    extras: dict[str, np.ndarray] = {}
    for episode in episodes:
        found = facts(episode)
        if first is None:
            first, expected = episode, found
        for fact, other in zip(found, expected, strict=True):
            if fact != other:
                raise InputError(
                    f"{episode.source} has {fact}, but {first.source} has {other}. "
                    f"A LeRobot dataset's episodes are all alike: {found[fact]}."
                )
        if episode.time[-1] - episode.time[0] > _EXACT_FOR_S:
            note(f"{episode.source} lasts over {_EXACT_FOR_S} s, so give LeRobot tolerance_s=0.005 to load it.")
        rates.append(episode.info.rate_hz)
        notices.append((episode.source, episode.info.notices))
        extras |= {key: np.zeros_like(values[:1]) for key, values in extra_columns(episode).items()}
    assert first is not None
    show_notices(notices)
    quaternions = {name: xyz_xyzw_from_pose(first.arms[name].measured_pose[0])[3:] for name in sorted(first.arms)}
    return _Plan(len(rates), fps or max(1, round(np.median(rates))), sizes(first), quaternions, extras)


def _features(plan: _Plan) -> dict[str, Any]:
    features: dict[str, Any] = {}
    for key in (STATE, ACTION):
        names = [name for arm in plan.quaternions for name in jhu_names(arm, key == ACTION)]
        features[key] = {"dtype": "float32", "shape": [len(names)], "names": names}
    for key, zeros in plan.extras.items():
        features[key] = {"dtype": str(zeros.dtype), "shape": [zeros.size], "names": None}
    return features | {_camera_key(camera): video_feature(size, plan.fps) for camera, size in plan.sizes.items()}


def _camera_key(camera: str) -> str:
    return IMAGES + JHU_CAMERAS.get(camera, re.sub(r"\W", "_", camera))


def _convert(root: Path, plan: _Plan, job: tuple[int, Episode]) -> Converted:
    index, episode = job[0], resample(job[1], plan.fps)
    pixels = {}
    for camera, size in plan.sizes.items():
        key = _camera_key(camera)
        pixels[key] = write_video(root / video_path(key, index), episode, camera, size, plan.fps)
    columns = {key: zeros.repeat(len(episode), 0) for key, zeros in plan.extras.items()} | extra_columns(episode)
    others = (Commander.POLICY, Commander.DISTURBANCE)
    return Converted(
        _vectors(episode, plan.quaternions) | columns,
        pixels,
        episode.info.task,
        describe(episode),
        episode.info.success is False,
        any(np.isin(arm.commander, others).any() for arm in episode.arms.values()),
    )


def _vectors(episode: Episode, quaternions: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    states, actions = [], []
    for name, quaternion in quaternions.items():
        arm = episode.arms[name]
        states += [measured := _unflipped(arm.measured_pose, quaternion), arm.measured_jaw]
        actions += [_unflipped(arm.setpoint_pose, measured[0, 3:]), arm.setpoint_jaw]
    return {STATE: np.column_stack(states).astype(np.float32), ACTION: np.column_stack(actions).astype(np.float32)}


def _unflipped(poses: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Positions and quaternions whose sign never jumps: a policy that regresses them would take that for motion."""
    values = xyz_xyzw_from_pose(poses)
    agreement = (values[:, 3:] * np.vstack([start, values[:-1, 3:]])).sum(1)
    values[:, 3:] *= np.cumprod(np.where(agreement < 0, -1, 1))[:, None]
    return values
