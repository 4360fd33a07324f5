"""LeRobot datasets of format v2.1 and v3.0, read in place, an episode at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from robot import episode_notices as kinds
from robot.episode import CameraTrack, Episode
from robot.episode_notices import Notice, RecordingError
from robot.errors import InputError
from robot.observation import LEFT, RIGHT
from sst.data.layouts import Layout
from sst.data.layouts.assembly import UNKNOWN, About, make_episode
from sst.data.layouts.lerobot_extras import PREFIX, exported_arms, restore
from sst.data.layouts.lerobot_folder import INFO, Folder, read_folder, reading
from sst.data.layouts.lerobot_meaning import Meaning, find_meaning
from sst.data.layouts.lerobot_rows import read_rows, row_frames, row_times
from sst.data.layouts.open_h import split_labels
from sst.data.layouts.vectors import arms_from_vectors
from sst.data.reading import ReadSettings

_MAX_TRACKING_ERROR_M = 0.03  # As an episode's median. A real arm's is about 3.5 mm.


def _read(root: Path, settings: ReadSettings) -> Sequence[Episode]:
    folder = read_folder(root)
    if not any(folder.data_path(row).is_file() for row in folder.episodes):
        try:
            find_meaning(folder, settings)
            more = ""
        except RecordingError as error:
            more = f" Before you do:\n{error}"
        raise RecordingError(
            f"{root} holds only metadata: {folder.data_path(folder.episodes[0]).relative_to(root)} and every other "
            f"data file is missing. Download the whole dataset.{more}"
        )
    return _Episodes(folder, find_meaning(folder, settings))


@dataclass(frozen=True)
class _Episodes(Sequence[Episode]):
    folder: Folder
    meaning: Meaning

    def __len__(self) -> int:
        return len(self.folder.episodes)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[number] for number in range(len(self))[index]]
        return _read_episode(self.folder, self.meaning, self.folder.episodes[index])


def _read_episode(folder: Folder, meaning: Meaning, row: Mapping[str, Any]) -> Episode:
    index, settings, own = row["episode_index"], meaning.settings, exported_arms(folder)
    source = folder.root / f"episode_{index:06d}"
    extras = [key for key in folder.info["features"] if own and key.startswith(PREFIX)]
    rows = read_rows(folder, row, [key for keys in meaning.keys.values() for key in keys] + extras)
    vectors = {name: np.hstack([rows.columns[key] for key in keys]) for name, keys in meaning.keys.items()}
    time, start_ns, rate_hz, notices = row_times(rows, folder.fps, settings.rate_hz)
    cameras = {}
    for camera, key in meaning.cameras.items():
        try:
            cameras[camera] = CameraTrack(row_frames(folder, row, rows, key), time)
        except InputError as error:
            if camera in (LEFT, RIGHT):
                raise
            notices.append(Notice(kinds.CAMERA_LEFT_OUT, f"Leaving out the {camera} camera. {error}"))
    labels, success, doubts = split_labels(folder.info.get("splits"), index, folder.episodes[-1]["episode_index"] + 1)
    numbers = dict.fromkeys(rows.columns["task_index"][:, 0].tolist())
    if unlisted := numbers.keys() - folder.tasks.keys():
        doubts.append(Notice(kinds.LABEL_LEFT_OUT, f"Its task_index {min(unlisted)} is not in the list of tasks."))
    task = "; ".join(folder.tasks.get(number) or UNKNOWN for number in numbers)
    about = About(source, task, meaning.pose_frame, labels, None, success, meaning.notices + notices + doubts)
    arms = arms_from_vectors(source, vectors, settings)
    episode = make_episode(about, settings, time, arms, cameras, start_ns=start_ns, rate_hz=rate_hz)
    if own:
        with reading(folder.root / "meta"):
            return restore(episode, row, {key: rows.columns[key] for key in extras})
    _require_absolute(episode)
    return episode


def _require_absolute(episode: Episode) -> None:
    for name, arm in episode.arms.items():
        measured, setpoint = arm.measured_pose[:, :3, 3], arm.setpoint_pose[:, :3, 3]
        apart, size = (np.median(np.linalg.norm(x, axis=1)) for x in (setpoint - measured, setpoint))
        if apart > min(_MAX_TRACKING_ERROR_M, 2 * size):
            raise RecordingError(
                f"{episode.source}: {name}'s actions lie {1000 * apart:.0f} mm from its measured poses, so they are "
                "deltas, another arm's, or in another frame or unit. Give --read.measured, and --read.setpoint only "
                "for absolute poses.",
                kinds.NEEDS_SETTING,
            )


LAYOUT = Layout(f"LeRobot datasets, with a {INFO}", lambda path: (path / INFO).is_file(), _read, dataset=True)
