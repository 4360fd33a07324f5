"""From detections to each arm's instrument in space. The detections here are made by hand."""

import cv2
import numpy as np
import pytest

from robot.camera import StereoCalibration
from robot.keypoints import GuardSettings, Visibility, VisibilityGuard
from robot.stereo_view import StereoView
from sst.data.keypoint_sets.rendered import SKELETON
from sst.instruments.arms import fit_bearings
from sst.instruments.matching import refine_disparities
from sst.instruments.stereo import MOST_TOOLS, nothing
from sst.instruments.tracking import Tracker

SIZE, TIPS = (144, 256), SKELETON.tips()
VIEW = StereoView((288, 512), SIZE, StereoCalibration.rectified((288, 512), 450, 0.005))
RIGHT, LEFT = 0.0, np.pi
SIDES = {"PSM1": RIGHT, "PSM2": LEFT}


def tool(tip, bearing, depth=0.07, sigma=0.001, state=Visibility.VISIBLE):
    """A straight needle driver, which has no `grip`."""
    seen = nothing(7)
    along = np.array([60, 40, 25, 12, 0, 0])[:, None] * (np.cos(bearing), np.sin(bearing))
    seen["pixel"][:6] = tip + along + np.array([[0, 0]] * 4 + [[0, 3], [0, -3]])
    seen["point"][:6] = np.column_stack([seen["pixel"][:6] / 3000, np.full(6, depth)])
    seen["sigma"][:6], seen["visibility"][:6] = sigma, np.eye(3)[state]
    return seen


def frame(*tools):
    return np.stack([*tools, *nothing(MOST_TOOLS - len(tools), 7)])


@pytest.mark.parametrize("seed", range(8))
def test_matching_finds_a_thin_tools_disparity_rather_than_the_backgrounds(seed):
    rng = np.random.default_rng(seed)
    tissue, steel = (cv2.GaussianBlur(rng.uniform(0, 255, (80, 160, 3)), (0, 0), 1.2) for _ in range(2))
    cover = cv2.line(np.zeros((80, 160, 3)), (80, 40), (110, 70), (1, 1, 1), 6, cv2.LINE_AA)
    disparity = rng.uniform(20, 24)

    def eye(share, gain):
        behind, front, mask = (
            cv2.warpAffine(x, np.array([[1, 0, -share * d], [0, 1, 0]]), (160, 80), borderMode=cv2.BORDER_REFLECT)
            for x, d in ((tissue, 18.0), (0.5 * steel, disparity), (cover, disparity))
        )
        return (gain * (behind + mask * (front - behind))).astype(np.uint8)

    strips = np.array([[[80, 40], [100, 60]]], float)
    guess = strips - (disparity + rng.choice([-1.2, 1.2]), 0)
    found, sigma = refine_disparities(eye(0, 1), eye(1, 0.7), strips, guess, np.array([1.0]))
    assert found[0] == pytest.approx(disparity, abs=0.35) and sigma[0] < 0.7


def test_matching_keeps_the_guess_and_its_doubt_where_there_is_nothing_to_match():
    blank, strips = np.full((80, 160, 3), 90, np.uint8), np.array([[[80, 40], [100, 60]]], float)
    found, sigma = refine_disparities(blank, blank, strips, strips - (21, 0), np.array([0.8]))
    assert (found[0], sigma[0]) == pytest.approx((21, 0.8), abs=0.02)


@pytest.mark.parametrize("sides", [(RIGHT, LEFT), (LEFT, RIGHT), (-1.0, 1.2)])
@pytest.mark.parametrize("both_move", [True, False])
def test_each_arm_learns_the_side_of_the_instrument_that_moves_with_it(sides, both_move):
    rng = np.random.default_rng(0)
    pace = np.repeat(rng.random((3, 10, 2, 1)) ** 2, 6, 1) * [[1], [both_move]]
    paths = np.cumsum(0.002 * pace * np.repeat(rng.normal(size=(3, 10, 2, 3)), 6, 1), 1)
    pixels = (128, 72) + 3000 * paths[..., :2] + rng.normal(0, 0.7, (3, 60, 2, 2))
    sightings = [
        np.stack([frame(*(tool(at[i], sides[i] + rng.normal(0, 0.2)) for i in rng.permutation(2))) for at in episode])
        for episode in pixels
    ]
    moving = {arm: list(paths[:, :, i]) for i, arm in enumerate(["PSM1", "PSM2"][: 1 + both_move])}
    learned = fit_bearings(sightings, moving, [] if both_move else ["PSM2"], TIPS, SIZE)
    assert np.cos(np.subtract([learned["PSM1"], learned["PSM2"]], sides)).min() > 0.97


def test_a_moving_arm_does_not_take_an_instrument_that_stands_still():
    rng = np.random.default_rng(0)
    sightings = [np.stack([frame(tool(rng.normal(70, 0.5, 2), LEFT)) for _ in range(400)])]
    path = {"PSM1": [np.cumsum(rng.normal(0, 0.001, (400, 3)), 0)]}
    assert list(fit_bearings(sightings, path, ["PSM2"], TIPS, SIZE)) == ["PSM2"]
    assert fit_bearings([nothing(400, MOST_TOOLS, 7)], path, ["PSM2"], TIPS, SIZE) == {}


def test_instruments_keep_their_arms_as_they_cross_in_any_order():
    tracker, rng = Tracker(SKELETON, SIDES, SIZE), np.random.default_rng(0)
    for step, x in enumerate(range(170, 80, -6)):
        tools = [tool((x, 70), 0.4), tool((250 - x, 72), 2.8)]
        tracker.update(step / 10, frame(*(tools[i] for i in rng.permutation(2))))
        shown = tracker.keypoints(VIEW, (288, 512))
        assert shown["PSM1"].pixels[-1] == pytest.approx((2 * x + 0.5, 140.5))
        assert shown["PSM2"].pixels[-1] == pytest.approx((2 * (250 - x) + 0.5, 144.5))


def test_a_lost_instrument_is_remembered_for_the_policy_but_never_for_the_guard():
    tracker, guard, sigmas = Tracker(SKELETON, SIDES, SIZE), VisibilityGuard(GuardSettings()), []
    other = tool((150, 70), LEFT)  # Just where the lost one was.
    for step in range(12):
        tracker.update(step / 10, frame(other) if step else frame(tool((150, 70), RIGHT)))
        guard.update(step / 10, tracker.keypoints(VIEW, SIZE))
        sigmas.append(tracker.tools["PSM1"]["sigma"][4])
        assert guard.missing(["PSM1"]) == (["PSM1"] if step else [])
        if step == 5:
            assert tracker.tools["PSM1"]["point"][4] == pytest.approx((0.05, 73 / 3000, 0.07))
    assert (np.diff(sigmas[:10]) > 0).all() and np.isnan(sigmas[-1])
    assert guard.verdict(1.1, ["PSM1"]) == (0, "tool_lost")


def test_a_hidden_tip_leans_on_where_it_was_seen_and_twins_keep_their_order():
    tracker = Tracker(SKELETON, SIDES, SIZE)
    tracker.update(0, frame(tool((150, 70), RIGHT)))
    hidden = tool((150, 70), RIGHT, depth=0.09, sigma=0.018, state=Visibility.OCCLUDED)
    tracker.update(0.1, frame(hidden[SKELETON.orders()[1]]))
    assert tracker.tools["PSM1"]["point"][4] == pytest.approx((0.05, 73 / 3000, 0.072))
    assert tracker.keypoints(VIEW, SIZE)["PSM1"].tip_visibility() == Visibility.OCCLUDED


def test_one_tip_outside_is_outside_to_the_guard():
    tracker, leaving = Tracker(SKELETON, SIDES, SIZE), tool((150, 142), RIGHT)
    leaving["visibility"][4] = (1, 0, 0)
    tracker.update(0, frame(leaving))
    assert tracker.keypoints(VIEW, SIZE)["PSM1"].tip_visibility() == Visibility.OUTSIDE
