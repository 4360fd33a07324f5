"""SST's own episode files."""

from dataclasses import replace
from pathlib import Path

from robot.episode import Episode
from robot.episode_file import SUFFIX, read_episode
from robot.episode_notices import NO_POSE_FRAME
from sst.data.layouts import Layout
from sst.data.layouts.assembly import chosen_arms
from sst.data.reading import ReadSettings


def _read(path: Path, settings: ReadSettings) -> list[Episode]:
    """These files settle everything, but can still have their arms chosen and their frame named."""
    episode = read_episode(path)
    info = episode.info
    if settings.pose_frame:
        notices = tuple(notice for notice in info.notices if notice.kind != NO_POSE_FRAME)
        info = replace(info, pose_frame=settings.pose_frame, notices=notices)
    return [replace(episode, info=info, arms=chosen_arms(path, episode.arms, settings))]


LAYOUT = Layout("SST's .h5 files", lambda path: path.suffix == SUFFIX and not path.is_dir(), _read)
