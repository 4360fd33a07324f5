from dataclasses import replace

import cv2
import numpy as np
import pytest
from stereo_rig import mottled_pair

from robot.calibration_check import calibration_faults
from robot.calibration_files import read_calibration
from robot.camera import StereoCalibration
from robot.eye_alignment import EyeAlignment, match_eyes, pooled_matches
from robot.frames import make_pose
from robot.stereo_view import StereoView
from sst.image_files import read_eyes

SIZE = (192, 256)
RIG = StereoCalibration.rectified(SIZE, 230, 0.005)


def fit(*pair):
    return EyeAlignment.fit(pooled_matches([pair], pair[0].shape[:2]), pair[0].shape[:2])


@pytest.mark.parametrize(("seed", "size"), [(0, SIZE), (1, (160, 256)), (2, (160, 256))])
def test_aligning_restores_the_rows_and_leaves_the_columns(seed, size):
    shift, roll, scale = np.random.default_rng(seed).uniform(-1, 1, 3) * (10, 0.03, 0.03)
    left, right = mottled_pair(shift=shift, roll=roll, scale=scale)
    right = right // 3
    left[:, :30] = right[:, -30:] = 0
    here, there = match_eyes(*StereoView(SIZE, size, None, fit(left, right))(left, right))
    assert np.median(np.abs(here - there)[:, 1]) < 0.15
    assert np.median(np.abs((here - there)[:, 0] - np.interp(here[:, 1], (0, size[0] - 1), (8, 14)))) < 0.15


def test_aligned_eyes_and_thin_evidence_keep_the_identity():
    left, right = mottled_pair()
    grain = np.random.default_rng(0).integers(90, 110, (2, *SIZE, 3), np.uint8)
    for pair in ((left, right), (left, mottled_pair(seed=1)[1]), grain, 0 * grain):
        assert fit(*pair) == EyeAlignment()


def test_text_drawn_over_both_eyes_does_not_hide_a_misalignment():
    pair = mottled_pair(shift=4)
    for eye in pair:
        eye[:120] = mottled_pair(seed=1)[0][:120]
    assert fit(*pair).shift * SIZE[0] == pytest.approx(4, abs=0.3)


@pytest.mark.parametrize(
    ("rig", "scene", "fault"),
    [
        (RIG, {"shift": 0.8}, None),
        (RIG.resized((960, 1280)), {"shift": 2}, "5.0 px apart in row"),
        (RIG, {"disparity": (-14, -8)}, "eyes are swapped"),
        (RIG, {"disparity": (-8, 8)}, "behind the camera"),
        (RIG, {"disparity": (0.8, 1.2)}, "mm away"),
        (RIG.resized((144, 256)), {}, "another shape"),
        (replace(RIG, right_from_left=make_pose((-0.0126, 0, 0))), {}, "baseline is 12.6 mm"),
    ],
)
def test_a_calibration_is_judged_by_the_images(rig, scene, fault):
    faults = calibration_faults(rig, [mottled_pair(**scene)])
    assert [fault in text for text in faults] == ([True] if fault else [])


@pytest.mark.parametrize(
    ("left", "right"),
    [("invivo_seq20/left/1001.png", "invivo_seq20/right/1001.png"), ("dvrk_bench/kv_1_l.png", "dvrk_bench/kv_1_r.png")],
)
def test_a_shift_is_found_in_real_pairs_with_borders_or_a_dark_eye(samples, left, right):
    left, right = read_eyes(samples / "stereo" / left, samples / "stereo" / right)
    moved = fit(left, np.roll(right, 4, axis=0)).shift - fit(left, right).shift
    assert moved * len(left) == pytest.approx(4, abs=0.3)


def test_real_calibrations_fit_their_own_images_only(samples):
    folder = samples / "stereo" / "laparoscope_chessboard"
    board = [
        cv2.resize(eye, (640, 360), interpolation=cv2.INTER_AREA) for eye in read_eyes(*sorted(folder.glob("*.png")))
    ]
    rig = read_calibration(sorted(folder.glob("calib*")), (1080, 1920))
    assert not calibration_faults(rig, [board])
    assert "swapped" in calibration_faults(rig, [board[::-1]])[0]
    tissue = read_eyes(*(samples / "stereo" / "invivo_seq6" / eye / "501.png" for eye in ("left", "right")))
    assert not calibration_faults(StereoCalibration.rectified((480, 640), 695.878, 0.005379, (280.4, 252.4)), [tissue])
    assert "does not fit" in calibration_faults(rig.resized((480, 640)), [tissue])[0]
