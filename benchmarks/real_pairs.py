"""A geometry model on real endoscope pairs, which are other people's and are not in this repository.

    .venv/bin/python benchmarks/real_pairs.py --samples ../shared/samples

Tissue has no true depth, so there the model is compared with SGBM. The chessboard's pose gives a metric truth.
Each figure is a median of relative errors, and a pixel without an estimate counts as wholly wrong.
"""

import json
from pathlib import Path

import cv2
import numpy as np
import tyro

from robot.calibration_files import read_calibration
from robot.errors import InputError
from robot.eye_alignment import black_border
from sst.cli.common import user_errors
from sst.depth import estimate_depth
from sst.evaluation.sgbm import sgbm_disparity
from sst.geometry_files import LoadedGeometry, load_geometry
from sst.image_files import read_eyes

TISSUE = (
    "invivo_seq6/{}/1.png",
    "invivo_seq6/{}/501.png",
    "invivo_seq20/{}/1001.png",
    "scared_d1_k1/{}.png",
)
SHIFT_PX = 4
CORNERS, SQUARE_M = (14, 10), 0.003


def median_error(values: np.ndarray, reference: np.ndarray) -> float:
    return float(np.median(np.nan_to_num(np.abs(values / reference - 1), nan=1.0)))


def tissue_gaps(geometry: LoadedGeometry, samples: Path, name: str) -> dict[str, float]:
    """To SGBM's disparity on the pair as recorded. The model has no calibration."""
    left, right = read_eyes(*(samples / "stereo" / name.format(eye) for eye in ("left", "right")))
    reference = sgbm_disparity(left, right)
    compared = np.isfinite(reference) & (reference != 0) & ~black_border(left)
    lowered = np.pad(right, ((SHIFT_PX, 0), (0, 0), (0, 0)), "edge")[:-SHIFT_PX]
    return {
        key: median_error(estimate_depth(geometry, left, eye).disparity[compared], reference[compared])
        for key, eye in (("gap", right), ("gap_shifted", lowered))
    }


def chessboard_error(geometry: LoadedGeometry, samples: Path) -> float:
    """Of depth, over every pixel among the board's inner corners."""
    folder = samples / "stereo" / "laparoscope_chessboard"
    left, right = read_eyes(*(folder / f"{eye}-1095-undistorted.png" for eye in ("left", "right")))
    calibration = read_calibration(sorted(folder.glob("calib*")), left.shape[:2])
    found, corners = cv2.findChessboardCornersSB(cv2.cvtColor(left, cv2.COLOR_RGB2GRAY), CORNERS)
    if not found:
        raise InputError(f"The left image in {folder} shows no chessboard with {CORNERS} inner corners.")
    board = SQUARE_M * np.array([(x, y, 0) for y in range(CORNERS[1]) for x in range(CORNERS[0])])
    _, turn, origin = cv2.solvePnP(board, corners, calibration.left.matrix, calibration.left.distortion)
    normal = cv2.Rodrigues(turn)[0][:, 2]
    on_board = cv2.fillConvexPoly(np.zeros(left.shape[:2], np.uint8), cv2.convexHull(corners).astype(np.int32), 1) > 0
    truth = normal @ origin.ravel() / (calibration.left.rays(np.argwhere(on_board)[:, ::-1]) @ normal)
    return median_error(estimate_depth(geometry, left, right, calibration).points[on_board, 2], truth)


def main(samples: Path, model: str | None = None) -> None:
    """Print each pair's figures as JSON.

    Args:
        samples: The folder that holds stereo/.
        model: A geometry run, a MASt3R checkpoint or a Hub name. By default, the compact model in the package.
    """
    with user_errors():
        geometry = load_geometry(model)
        tissue = {name.format("left"): tissue_gaps(geometry, samples, name) for name in TISSUE}
        print(json.dumps({"tissue": tissue, "chessboard_depth_error": chessboard_error(geometry, samples)}, indent=1))


if __name__ == "__main__":
    tyro.cli(main)
