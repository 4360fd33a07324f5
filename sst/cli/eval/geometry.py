"""`sst-eval geometry`."""

from dataclasses import dataclass
from pathlib import Path

import tyro

from sst.cli.common import Json, show_result


@dataclass(frozen=True, kw_only=True)
class Command:
    """Score a geometry model's depth against the truth, beside OpenCV's SGBM."""

    data: Path
    """Pairs from `sst-data synth` or `sst-data label`, or a SCARED or SERV-CT folder."""
    model: str | None = None
    """A geometry run, a MASt3R checkpoint or a Hub name. By default, the compact model in the package."""
    align_scale: tyro.conf.FlagCreatePairsOff[bool] = False
    """Scale each pair's depth to the truth's median, for a model trained with a scale-free loss."""
    json: Json = False

    def run(self) -> None:
        import torch

        from sst.evaluation.geometry import describe_scores, evaluate_geometry
        from sst.geometry_files import load_geometry

        geometry = load_geometry(self.model)
        geometry.model.to("cuda" if torch.cuda.is_available() else "cpu")
        result = evaluate_geometry(geometry, self.data, self.align_scale)
        show_result(result, describe_scores(result), self.json)
