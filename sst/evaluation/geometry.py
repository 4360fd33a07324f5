"""Score a geometry model's depth against the truth, beside OpenCV's SGBM."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from robot.camera import size_text
from robot.errors import InputError
from sst.depth import estimate_depth
from sst.evaluation.depth_scores import DepthScores, fill_gaps
from sst.evaluation.sgbm import sgbm_depth
from sst.evaluation.stereo_sets import Layout, TruePair, find_true_pairs
from sst.geometry_files import LoadedGeometry
from sst.parallel import in_order
from sst.progress import progress

_COLUMNS = {
    "coverage": ("Estimated", ".1%"),
    "abs_rel": ("AbsRel", ".4f"),
    "delta_1.25": ("d<1.25", ".4f"),
    "rmse_mm": ("RMSE", ".2f"),
    "accuracy_mm": ("Accuracy", ".2f"),
    "completeness_mm": ("Complete", ".2f"),
    "overall_mm": ("Overall", ".2f"),
}
_INSTRUMENT_COLUMNS = {
    "instrument_coverage": ("Estimated", ".1%"),
    "instrument_mean_mm": ("Mean", ".2f"),
    "instrument_median_mm": ("Median", ".2f"),
}


class _Row:
    """One method's scores on one choice of pixels, and the shares of the truth that it estimated."""

    def __init__(self) -> None:
        self.scores = DepthScores()
        self.known, self.estimated = np.zeros(2, int), np.zeros(2, int)  # All pixels, and the instruments'.

    def add(self, pair: TruePair, rays: np.ndarray, depth: np.ndarray, chosen: np.ndarray, align: bool) -> None:
        known = np.isfinite(pair.depth)
        instruments = np.zeros_like(known) if pair.instruments is None else pair.instruments
        scored = known & chosen
        estimated = scored & np.isfinite(depth)
        self.known += known.sum(), (known & instruments).sum()
        self.estimated += estimated.sum(), (estimated & instruments).sum()
        if align and estimated.any():
            depth = depth * (np.median(pair.depth[estimated]) / np.median(depth[estimated]))
        self.scores.add(fill_gaps(depth)[scored], pair.depth[scored], rays[scored], instruments[scored])

    def summary(self, metric: bool) -> dict[str, float | None]:
        shares = [float(n / of) if of else None for n, of in zip(self.estimated, self.known, strict=True)]
        return self.scores.summary(metric) | dict(zip(("coverage", "instrument_coverage"), shares, strict=True))


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{path.parent}: {error}") from None


def _with_sgbm(layout: Layout, paths: list[Path]) -> Iterator[tuple[Path, TruePair, np.ndarray | None]]:
    """Each pair and, if it has any truth, SGBM's depth. A thread keeps ahead, since this is half of the work."""

    def prepare(path: Path) -> tuple[Path, TruePair, np.ndarray | None]:
        pair = layout.read(path)
        if not np.isfinite(pair.depth).any():
            return path, pair, None
        with _naming(path):
            return path, pair, sgbm_depth(pair.left, pair.right, pair.calibration)

    with ThreadPoolExecutor(1) as pool:
        yield from in_order(pool, prepare, paths, ahead=2)


def evaluate_geometry(geometry: LoadedGeometry, data: Path, align_scale: bool = False) -> dict[str, Any]:
    """The model's scores are at the top level. If any pair is not metric, scale is aligned and lengths are None."""
    layout, paths = find_true_pairs(data)
    model, sgbm, model_on_sgbm = _Row(), _Row(), _Row()
    sizes, working_sizes, pairs, labelled, metric = set(), set(), 0, 0, True
    for path, pair, reference in progress(_with_sgbm(layout, paths), "Scoring pairs", len(paths)):
        if reference is None:
            continue
        known = np.isfinite(pair.depth)
        if pairs and pair.metric != metric:
            raise InputError(f"{data} mixes metric pairs with others, as at {path.parent}. Score them apart.")
        pairs, labelled, metric = pairs + 1, labelled + pair.model_labelled, pair.metric
        sizes.add(size_text(known.shape))
        align = align_scale or not metric
        with _naming(path):
            estimate = estimate_depth(geometry, pair.left, pair.right, pair.calibration)
        working_sizes.add(size_text(estimate.view.size))
        depth, rays = estimate.points[..., 2], np.zeros((*known.shape, 3))
        rays[known] = pair.calibration.left.rays(np.argwhere(known)[:, ::-1])
        model.add(pair, rays, depth, known, align)
        sgbm.add(pair, rays, reference, np.isfinite(reference), align)
        model_on_sgbm.add(pair, rays, depth, np.isfinite(reference), align)
    if not pairs:
        raise InputError(f"No pixel in {data} has a true depth. Copy the data set again.")
    return {
        **model.summary(metric),
        "sgbm": sgbm.summary(metric),
        "model_on_sgbm_pixels": model_on_sgbm.summary(metric),
        "layout": layout.name,
        "pairs": pairs,
        "model_labelled_pairs": labelled,
        "metric": metric,
        "scale_aligned": align,
        "image_sizes": sorted(sizes),
        "working_sizes": sorted(working_sizes),
    }


def describe_scores(result: dict[str, Any]) -> str:
    rows = {"Model": result, "SGBM, where it matches": result["sgbm"], "Model, there": result["model_on_sgbm_pixels"]}

    def table(title: str, columns: dict[str, tuple[str, str]]) -> list[str]:
        cells = {title: [heading for heading, _ in columns.values()]} | {
            name: ["-" if row[key] is None else format(row[key], style) for key, (_, style) in columns.items()]
            for name, row in rows.items()
        }
        return ["", *(f"{name:<24}" + "".join(f"{cell:>10}" for cell in line) for name, line in cells.items())]

    lines = [
        f"{result['pairs']} pairs in {result['layout']}'s layout, scored at {', '.join(result['image_sizes'])}. "
        f"The model works at {', '.join(result['working_sizes'])}, SGBM at the images' own.",
        "Each pair's scale is aligned by its median." if result["scale_aligned"] else "Scale is not aligned.",
    ]
    if not result["metric"]:
        lines.append("These pairs had no calibration, so their depth is not metric and no lengths are given.")
    if result["model_labelled_pairs"]:
        lines.append(
            f"The truth of {result['model_labelled_pairs']} pairs is model-labelled: "
            "the scores show agreement with that model, not accuracy."
        )
    lines += table("Lengths in mm", _COLUMNS)
    if result["instrument_coverage"] is not None:
        lines += table("Instruments' error, mm", _INSTRUMENT_COLUMNS)
    if result["coverage"] < 1:
        lines += ["", "A pixel that the model did not estimate is scored with the nearest estimate."]
    return "\n".join(lines)
