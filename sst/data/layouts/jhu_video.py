"""JHU's long recordings: a video for each camera, and a table whose row i belongs to frame i."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from robot import episode_notices as kinds
from robot.episode import Episode
from robot.episode_notices import RecordingError
from robot.errors import InputError
from robot.observation import LEFT, RIGHT
from sst.data.layouts import Layout, LazyEpisodes
from sst.data.layouts.jhu import is_jhu_episode
from sst.data.layouts.jhu_labels import about_episode
from sst.data.layouts.jhu_table import Kinematics
from sst.data.reading import ReadSettings
from sst.data.video_file import whole_video

# This recorder's right wrist is PSM1's.
_VIDEOS = {LEFT: "endoscope_left", RIGHT: "endoscope_right", "wrist_psm1": "wrist_right", "wrist_psm2": "wrist_left"}


def _times_in_names(folder: Path, prefix: str, suffix: str) -> set[str]:
    return {path.stem.removeprefix(f"{prefix}_") for path in folder.glob(f"{prefix}_*{suffix}")}


def _matches(path: Path) -> bool:
    if not path.is_dir() or is_jhu_episode(path):
        return False
    return bool(_times_in_names(path, "ee_csv", ".csv") or _times_in_names(path, _VIDEOS[LEFT], ".mp4"))


def _read(folder: Path, settings: ReadSettings) -> Sequence[Episode]:
    """Videos are named by when the recorder started, and their table by when the recording ended."""
    starts = _times_in_names(folder, _VIDEOS[LEFT], ".mp4") | _times_in_names(folder, _VIDEOS[RIGHT], ".mp4")
    ends = _times_in_names(folder, "ee_csv", ".csv")
    recordings: list[tuple[str | None, str | None]] = []
    for time, is_table in sorted([(time, False) for time in starts] + [(time, True) for time in ends]):
        if not is_table:
            recordings.append((time, None))
        elif recordings and recordings[-1][1] is None:
            recordings[-1] = (recordings[-1][0], time)
        else:
            recordings.append((None, time))
    return LazyEpisodes([partial(_episode, folder, start, end, settings) for start, end in recordings])


def _episode(folder: Path, start: str | None, end: str | None, settings: ReadSettings) -> Episode:
    if end is None:
        raise RecordingError(
            f"{folder / _VIDEOS[LEFT]}_{start}.mp4 has no ee_csv_<time>.csv from its time or later. Restore the table, "
            "or move these videos elsewhere.",
            kinds.UNPAIRED,
        )
    source = folder / f"ee_csv_{end}.csv"
    rows, frames = Kinematics(source, settings), {}
    for camera, prefix in _VIDEOS.items():
        if start is not None and (path := folder / f"{prefix}_{start}.mp4").exists():
            try:
                frames[camera] = whole_video(path)
            except InputError as error:
                if camera in (LEFT, RIGHT):
                    raise
                rows.leave_out_wrist(error)
    return rows.episode_by_row(about_episode(source), frames)


LAYOUT = Layout("JHU's videos with an ee_csv_<time>.csv", _matches, _read, dataset=True)
