import json
from dataclasses import replace
from functools import partial

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from stereo_rig import make_rig, mottled_pair, pixel_grid, render, texture, view_disparity

from robot.calibration_files import read_calibration
from robot.camera import StereoCalibration
from robot.errors import InputError
from robot.eye_alignment import EyeAlignment, pooled_matches
from robot.frames import make_pose, rotation_from_vector, transform_points
from robot.stereo_view import SEARCHED, StereoView, fitted_size

SIZE = (144, 256)


def unproject(view, pixels, disparity):
    points = np.column_stack([pixels, disparity, np.ones(len(pixels))]) @ view.pixel_to_point.T
    return points[:, :3] / points[:, 3:]


def converged(focal_px, centre_shift_px):
    rig = StereoCalibration.rectified(SIZE, focal_px, 0.005)
    return replace(rig, right=StereoCalibration.rectified(SIZE, focal_px, 0.005, (127.5 + centre_shift_px, 71.5)).right)


@settings(max_examples=6)
@given(st.integers(0, 1000), st.sampled_from([(270, 480), (135, 240), (360, 640)]), st.sampled_from([SIZE, (96, 96)]))
def test_both_eyes_show_the_point_that_pixel_to_point_names(seed, frame_size, size):
    view = StereoView((270, 480), size, make_rig(seed))
    left, right = view(*render(make_rig(seed, frame_size)))
    disparity, pixels = view_disparity(view.pixel_to_point, size).ravel(), pixel_grid(size)
    sources = view.source(pixels), view.source(pixels - np.outer(disparity, (1, 0)), 1)
    in_left, in_right = (((source > 2) & (source < (477, 267))).all(1) for source in sources)
    assert in_left.mean() > 0.7
    # A tenth of a view pixel is about 2 grey levels.
    assert np.abs(left.reshape(-1, 3) - texture(unproject(view, pixels, disparity)))[in_left].max() < 6
    matched = (pixels - np.outer(disparity, (1, 0))).reshape(*size, 2).astype(np.float32)
    warped = cv2.remap(right, matched, None, cv2.INTER_LINEAR)
    both = (in_left & in_right).reshape(size) & (matched[..., 0] > 0) & (matched[..., 0] < size[1] - 1)
    assert np.abs(warped.astype(int) - left)[both].max() < 8


@given(st.integers(0, 1000), st.sampled_from([(270, 480), (480, 640)]), st.integers(-9, 9))
def test_the_view_holds_the_whole_left_picture_and_names_its_own_calibration(seed, input_size, shift):
    rig = make_rig(seed, input_size)
    view = StereoView(rig.size, fitted_size(rig.size, 256, 16, rig), rig, shift_px=shift)
    assert view.rectified.left.matrix[0, 0] == pytest.approx(view.rectified.left.matrix[1, 1], rel=0.07)
    pixels = pixel_grid((5, 5)) / 4 * np.subtract(input_size[::-1], 1)
    located = view.locate(pixels)
    assert (located > -0.5).all() and (located < np.subtract(view.size[::-1], 0.5)).all()
    for eye in (0, 1):
        assert view.source(view.locate(pixels, eye), eye) == pytest.approx(pixels, abs=1e-2)
    points = rig.left.rays(pixels[6:19]) * 0.06
    left = view.locate(pixels[6:19])
    right = view.locate(rig.right.project(transform_points(rig.right_from_left, points)), 1)
    assert unproject(view, left, left[:, 0] - right[:, 0]) == pytest.approx(points, abs=1e-5)
    turned = points @ rig.rectifying_turns()[0].T
    assert view.rectified.right.project(turned - (rig.baseline_m, 0, 0)) == pytest.approx(right, abs=1e-2)


@given(st.floats(0.6, 1.3), st.floats(-0.1, 0.3), st.floats(0.01, 0.1))
def test_tissue_stays_in_the_search_range_however_the_eyes_converge(focal, centre_shift, toe_in):
    rig = converged(focal * 256, centre_shift * 256)
    rig = replace(rig, right_from_left=make_pose(rotation=rotation_from_vector((0, toe_in, 0))) @ rig.right_from_left)
    view = StereoView.fit(SIZE, SIZE, rig, matches=None)
    for distance in (0.03, 0.2):
        _, _, disparity, w = np.linalg.solve(view.pixel_to_point, (0, 0, distance, 1))
        assert SEARCHED[0] <= disparity / w / 256 <= SEARCHED[1]


def test_a_rectified_converged_pair_is_shifted_only_if_its_scene_needs_it():
    rig = converged(230, 40)
    for disparity, shifted in (((-6, 10), False), ((-20, 0), True), ((-36, -28), True)):
        pair = mottled_pair(size=SIZE, disparity=disparity)
        view = StereoView.fit(SIZE, SIZE, rig, partial(pooled_matches, [pair], SIZE))
        seen = view(*pair)
        assert seen[0] is pair[0] and (seen[1] is not pair[1]) == shifted
        low, high = np.percentile(-np.diff(pooled_matches([seen], SIZE)[..., 0]), (1, 99)) / 256
        assert SEARCHED[0] < low < high < SEARCHED[1]


def test_a_rectified_pair_at_the_working_size_is_untouched():
    view = StereoView(SIZE, SIZE, StereoCalibration.rectified(SIZE, 230, 0.005, (120.3, 77.7)))
    left, right = np.zeros((2, *SIZE, 3), np.uint8)
    seen = view(left, right)
    assert seen[0] is left and seen[1] is right
    assert view.pixel_to_point @ (120.3, 77.7, 230 * 0.005 / 0.08, 1) == pytest.approx((0, 0, 1, 1 / 0.08), abs=1e-5)


@pytest.mark.parametrize("calibration", [None, make_rig()])
def test_shrinking_does_not_alias(calibration):
    noise = np.random.default_rng(0).integers(0, 256, (1080, 1920, 3), np.uint8)
    assert StereoView((1080, 1920), SIZE, calibration)(noise, noise)[0].std() < noise.std() / 5


def test_without_calibration_the_whole_frame_is_kept_and_differences_are_about_metres():
    view = StereoView((480, 640), SIZE, None)
    frame = np.zeros((480, 640, 3), np.uint8)
    frame[:4] = frame[-4:] = 255
    assert view(frame, frame)[0][[0, -1]].min() == 255
    assert view.pixel_to_point[3].tolist() == [0, 0, 0, 1]
    rig = StereoCalibration.rectified((480, 640), 0.9 * 640, 0.005)
    points = np.array([[0, 0, 0.07], [0.004, -0.003, 0.072]])
    disparity = 0.9 * SIZE[1] * 0.005 / points[:, 2]
    normalised = unproject(view, view.locate(rig.left.project(points)), disparity)
    assert normalised[1] - normalised[0] == pytest.approx(points[1] - points[0], rel=0.05)


@pytest.mark.parametrize("calibration", [None, make_rig()])
def test_a_view_survives_json_and_refuses_another_aspect(calibration):
    view = StereoView((270, 480), SIZE, calibration, EyeAlignment(0.02, 0.01, -0.01), shift_px=-7)
    loaded = StereoView.from_json(json.loads(json.dumps(view.to_json())))
    frames = render(make_rig())
    assert np.array_equal(loaded(*frames), view(*frames))
    assert np.array_equal(loaded.pixel_to_point, view.pixel_to_point)
    with pytest.raises(InputError, match="right image is 360x270"):
        view(frames[0], frames[1][:, :360])


def test_the_real_chessboard_has_3_mm_squares(samples):
    folder = samples / "stereo" / "laparoscope_chessboard"
    frames = [cv2.imread(str(folder / f"{eye}-1095-undistorted.png"), 0) for eye in ("left", "right")]
    rig = read_calibration(sorted(folder.glob("calib*")), (1080, 1920))
    view = StereoView(rig.size, fitted_size(rig.size, 1280, 16, rig), rig)
    found = []
    for eye, (frame, seen) in enumerate(zip(frames, view(*frames), strict=True)):
        board = 2 * cv2.findChessboardCornersSB(frame[::2, ::2].copy(), (14, 10))[1].reshape(-1, 2)
        board = board[np.sort(np.argsort(board[:, 0])[:110])]  # The last columns are at the edge of the right eye.
        guess = view.locate(board, eye)[:, None].astype(np.float32)
        found.append(cv2.cornerSubPix(seen, guess, (7, 7), (-1, -1), (cv2.TERM_CRITERIA_COUNT, 30, 0)).reshape(-1, 2))
    left, right = found
    assert np.abs(left[:, 1] - right[:, 1]).mean() < 1
    points = unproject(view, left, left[:, 0] - right[:, 0]).reshape(10, 11, 3)
    for axis in (0, 1):
        assert np.linalg.norm(np.diff(points, axis=axis), axis=-1).mean() == pytest.approx(0.003, rel=0.04)
    assert 0.103 < points[..., 2].min() < points[..., 2].max() < 0.13
