import json

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from stereo_rig import make_rig, pixel_grid, render, texture, view_disparity

from robot.calibration_files import read_calibration
from robot.camera import StereoCalibration
from robot.errors import InputError
from robot.stereo_view import StereoView, fitted_size

SIZE = (144, 256)


def unproject(view, pixels, disparity):
    points = np.column_stack([pixels, disparity, np.ones(len(pixels))]) @ view.pixel_to_point.T
    return points[:, :3] / points[:, 3:]


@settings(max_examples=6)
@given(st.integers(0, 1000), st.sampled_from([(270, 480), (135, 240), (360, 640)]), st.sampled_from([SIZE, (96, 96)]))
def test_both_eyes_show_the_point_that_pixel_to_point_names(seed, frame_size, size):
    view = StereoView((270, 480), size, make_rig(seed))
    left, right = view(*render(make_rig(seed, frame_size)))
    disparity, pixels = view_disparity(view.pixel_to_point, size).ravel(), pixel_grid(size)
    # A tenth of a view pixel is about 2 grey levels, and an invented border would be far more.
    assert np.abs(left.reshape(-1, 3) - texture(unproject(view, pixels, disparity))).max() < 6
    matched = (pixels - np.outer(disparity, (1, 0))).reshape(*size, 2).astype(np.float32)
    warped = cv2.remap(right, matched, None, cv2.INTER_LINEAR)
    assert np.abs(warped.astype(int) - left)[matched[..., 0] > 0].max() < 8


@given(st.integers(0, 1000))
def test_the_view_has_square_pixels_and_stays_inside_the_left_image(seed):
    rig = make_rig(seed)
    view = StereoView(rig.size, SIZE, rig)
    across, down = np.linalg.norm(view.pixel_to_point[:3, :2], axis=0)
    assert across == pytest.approx(down)
    assert not view.pixel_to_point[3, [0, 1, 3]].any()
    grid = pixel_grid(SIZE).reshape(*SIZE, 2)
    border = np.vstack([grid[0], grid[-1], grid[:, 0], grid[:, -1]])
    source = rig.left.project(unproject(view, border, np.ones(len(border))))
    assert (source >= 0).all() and (source <= (479, 269)).all()
    assert view.locate(source) == pytest.approx(border, abs=1e-3)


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
    view = StereoView((270, 480), SIZE, calibration)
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
    for frame, seen, eye, pose in zip(
        frames, view(*frames), (rig.left, rig.right), (np.eye(4), rig.right_from_left), strict=True
    ):
        board = 2 * cv2.findChessboardCornersSB(frame[::2, ::2].copy(), (14, 10))[1].reshape(-1, 2)
        board = board[np.sort(np.argsort(board[:, 0])[:110])]  # The last columns are at the edge of the right eye.
        guess = eye.rays(board) @ pose[:3, :3] @ np.linalg.inv(view.pixel_to_point)[:, :3].T
        guess = (guess[:, None, :2] / guess[:, None, 3:]).astype(np.float32)
        found.append(cv2.cornerSubPix(seen, guess, (7, 7), (-1, -1), (cv2.TERM_CRITERIA_COUNT, 30, 0)).reshape(-1, 2))
    left, right = found
    assert np.abs(left[:, 1] - right[:, 1]).mean() < 1
    points = unproject(view, left, left[:, 0] - right[:, 0]).reshape(10, 11, 3)
    for axis in (0, 1):
        assert np.linalg.norm(np.diff(points, axis=axis), axis=-1).mean() == pytest.approx(0.003, rel=0.04)
    assert 0.103 < points[..., 2].min() < points[..., 2].max() < 0.13
