"""`sst-predict depth`."""

from dataclasses import dataclass
from pathlib import Path

import tyro

from robot.errors import InputError
from sst.cli.common import Json, show_result
from sst.files import check_empty


@dataclass(frozen=True)
class Command:
    """Estimate depth from one stereo pair: a picture, a point cloud, and arrays on the left image's pixel grid."""

    left: tyro.conf.Positional[Path]
    """The left eye's image."""
    right: tyro.conf.Positional[Path]
    """The right eye's image."""
    out: Path
    """A new or empty folder for the results."""
    calibration: tuple[Path, ...] = ()
    """The stereo calibration's files. Without them, the eyes are aligned from the images and depth is not metric."""
    model: str | None = None
    """A geometry run, a MASt3R checkpoint or a Hub name. By default, the compact model in the package."""
    json: Json = False

    def run(self) -> None:
        out = self.out
        check_empty(out)

        import numpy as np
        import torch

        from robot.calibration_check import calibration_faults
        from robot.calibration_files import read_calibration
        from sst.depth import estimate_depth
        from sst.depth_files import write_depth
        from sst.geometry_files import load_geometry
        from sst.image_files import read_eyes

        left, right = read_eyes(self.left, self.right)
        calibration = read_calibration(self.calibration, left.shape[:2]) if self.calibration else None
        if calibration and (faults := calibration_faults(calibration, [(left, right)])):
            named = ", ".join(map(str, self.calibration))
            raise InputError(f"{named} cannot be used with {self.left} and {self.right}. {' '.join(faults)}")
        geometry = load_geometry(self.model)
        geometry.model.to("cuda" if torch.cuda.is_available() else "cpu")
        estimate = estimate_depth(geometry, left, right, calibration)
        known = np.isfinite(estimate.points[..., 2])
        if not known.any():
            raise InputError("No pixel has a finite depth. Check that the left image comes first, and the calibration.")
        files = write_depth(estimate, left, out)

        disparity = float(np.median(estimate.disparity[known]))
        depth = None if estimate.depth is None else float(np.median(estimate.depth[known]))
        result = {
            "out": str(out),
            "files": files,
            "metric": estimate.metric,
            "coverage": float(known.mean()),
            "median_disparity_px": disparity,
            "median_depth_m": depth,
            "row_shift_px": estimate.view.alignment.shift * len(left),
        }
        scale = (
            f"Rows were aligned from the images: the right eye's were off by {result['row_shift_px']:+.1f} px.\n"
            "Depth is not metric without --calibration: there is no depth.npy, and the point cloud has no true scale."
            if depth is None
            else f"Median depth {depth * 1000:.1f} mm."
        )
        summary = (
            f"Wrote {', '.join(files)} to {out}\n"
            f"Median disparity {disparity:.1f} px, over {known.mean():.0%} of the image."
        )
        show_result(result, f"{summary}\n{scale}", self.json)
