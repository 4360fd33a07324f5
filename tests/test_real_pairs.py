"""The shipped model on real endoscope images, measured as benchmarks/real_pairs.py measures it."""

import runpy
from pathlib import Path

import pytest

from sst.geometry_files import load_geometry

BENCHMARK = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks" / "real_pairs.py"))


@pytest.mark.parametrize("name", BENCHMARK["TISSUE"])
def test_disparity_on_tissue_agrees_with_sgbm_even_if_an_eye_is_shifted(samples, name):
    gaps = BENCHMARK["tissue_gaps"](load_geometry(None), samples, name)
    assert gaps["gap"] <= 0.02 and gaps["gap_shifted"] < 0.03


def test_depth_on_the_chessboard_agrees_with_its_pose(samples):
    assert BENCHMARK["chessboard_error"](load_geometry(None), samples) <= 0.03
