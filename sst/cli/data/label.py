"""`sst-data label`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import tyro

from robot.errors import InputError
from sst.cli.common import Json, show_result
from sst.data.reading import ReadSettings, Select


@dataclass(frozen=True, kw_only=True)
class Command:
    """Label real stereo video with a geometry model's confident depth. The same command again adds what is missing."""

    source: tyro.conf.Positional[tuple[Path, ...]]
    """Episodes; a folder with left and right image folders; one video of both eyes; or two videos or two image
    folders, the left eye's first."""
    out: Path
    """The folder for the model-labelled pairs."""
    model: str | None = None
    """A geometry run, a MASt3R checkpoint or a Hub name. By default, the compact model in the package."""
    calibration: tuple[Path, ...] = ()
    """The stereo calibration's files. Without any, and without one in the episodes, depth is not metric."""
    eyes: Literal["left-right", "right-left", "top-bottom", "bottom-top"] | None = None
    """Where a single video has the left eye, and then the right."""
    every: float = 1.0
    """Seconds between labelled frames. 0 labels them all."""
    fps: float | None = None
    """The rate at which image folders were recorded. Without it, every image is labelled."""
    min_confidence: float = 3.0
    """The confidence that a pixel needs. 1 keeps all."""
    max_disagreement: float = 1.0
    """How far the two eyes' disparities may differ, in pixels at a width of 512."""
    min_kept: float = 0.2
    """Skip a frame that keeps a smaller share of its pixels."""
    select: Select = ()
    read: ReadSettings = field(default_factory=ReadSettings)
    json: Json = False

    def run(self) -> None:
        for flag, value, low, high in (
            ("every", self.every, 0, 1e6),
            ("fps", 1 if self.fps is None else self.fps, 0.001, 1000),
            ("min-confidence", self.min_confidence, 1, 1e6),
            ("max-disagreement", self.max_disagreement, 0, 512),
            ("min-kept", self.min_kept, 0, 1),
        ):
            if not low <= value <= high:
                raise InputError(f"--{flag} must be from {low:g} to {high:g}, not {value:g}.")

        import torch

        from sst.data.label import label_recordings
        from sst.data.labeller import Filter
        from sst.data.stereo_video import open_recordings
        from sst.geometry_files import load_geometry

        recordings = open_recordings(
            self.source, self.every, self.calibration, self.eyes, self.fps, self.read, self.select
        )
        geometry = load_geometry(self.model)
        geometry.model.to("cuda" if torch.cuda.is_available() else "cpu")
        keep = Filter(self.min_confidence, self.max_disagreement, self.min_kept)
        result = label_recordings(geometry, recordings, self.out, keep)
        if not result["pairs"]:
            raise InputError(
                f"None of the {result['frames']} frames kept {self.min_kept:.0%} of its pixels. Check that the left "
                "eye comes first, then try another --model or a lower --min-confidence, with a new --out."
            )
        summary = (
            f"{self.out} holds {result['pairs']} model-labelled pairs, with depth for {result['kept_share']:.0%} of "
            f"their pixels. Of {result['frames']} frames, {result['skipped']} kept too few and were skipped; "
            f"{result['new_frames']} were new."
        )
        unscaled = "" if result["metric"] else "\nDepth is not metric where there was no calibration."
        show_result(result, summary + unscaled, self.json)
