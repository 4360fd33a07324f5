"""`sst-data view`."""

from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import tyro

from robot.errors import InputError
from sst.cli.common import Count, Json, show_result
from sst.data.reading import ReadSettings


@dataclass(frozen=True, kw_only=True)
class Command:
    """Open recordings in Rerun: both eyes, the point cloud, the tools' paths and the jaws. Needs the rerun extra."""

    path: tyro.conf.Positional[Path]
    """An episode or a folder of them, in any layout."""
    out: Path | None = None
    """A new .rrd file to save, in place of opening the viewer."""
    episodes: Count = 10
    skip: int = 0
    """How many episodes to pass over first."""
    calibration: tuple[Path, ...] = ()
    """The stereo calibration's files. Without any, and without one in the episodes, the cloud is not to scale."""
    cloud: bool = True
    """Whether to estimate point clouds."""
    every: float = 0.5
    """Seconds between point clouds. 0 makes one for every frame."""
    model: str | None = None
    """A geometry run, a MASt3R checkpoint or a Hub name. By default, the compact model in the package."""
    read: ReadSettings = field(default_factory=ReadSettings)
    json: Json = False

    def run(self) -> None:
        if not (0 <= self.skip <= 10_000_000 and 0 <= self.every <= 1e6):
            raise InputError("--skip must be from 0 to 10000000, and --every from 0 to 1000000.")
        from sst.report.rerun_file import rerun_file

        with rerun_file(self.out) as new_recording:
            from robot.episode_notices import BLOCKING
            from sst.data.episodes import calibrated, scan_episodes, show_notices, usable
            from sst.progress import note, progress
            from sst.report.rerun_scene import Scenes, cloud_model

            found = islice(scan_episodes(self.path, self.read), self.skip, self.skip + self.episodes)
            episodes = [calibrated(usable(episode, BLOCKING), self.calibration) for episode in found]
            if not episodes:
                raise InputError(f"{self.path} has no episode left after --skip {self.skip}. Give a smaller one.")
            show_notices((episode.source, episode.info.notices) for episode in episodes)
            if len(episodes) == self.episodes:
                note(f"Stopping at --episodes {self.episodes}. For any more, give --skip {self.skip + self.episodes}.")
            scenes = Scenes(new_recording, cloud_model(self.model) if self.cloud else None, self.every)
            for episode in progress(episodes, "Preparing", len(episodes)):
                scenes.show(episode)
        sources = [str(episode.source) for episode in episodes]
        show_result({"out": self.out and str(self.out), "episodes": sources}, "\n".join(sources), self.json)
