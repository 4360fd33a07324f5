import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from robot.errors import InputError
from robot.keypoints import GuardSettings, ToolKeypoints, VisibilityGuard

GO, SLOW = (1.0, None), (0.3, None)


def tool(chances, pixel=(5.0, 5.0)):
    """The wrist is always in plain view: only the tip counts."""
    return ToolKeypoints(("wrist", "end"), np.array([(1.0, 1.0), pixel]), np.array([(0, 0, 1.0), chances]), "end")


VISIBLE, OCCLUDED, OUTSIDE = tool((0, 0.1, 0.9)), tool((0.4, 0.35, 0.25)), tool((0.8, 0.1, 0.1))


def watch(tools, moving=("PSM1",), **settings):
    """The verdicts at 10 Hz, with PSM1 as given and PSM2 visible."""
    guard, verdicts = VisibilityGuard(GuardSettings(**settings)), []
    for step, seen in enumerate(tools):
        guard.update(step / 10, {"PSM2": VISIBLE} | ({"PSM1": seen} if seen else {}))
        verdicts.append(guard.verdict(step / 10, moving))
    return verdicts


@pytest.mark.parametrize(
    ("seen", "reason"),
    [
        (OUTSIDE, "tool_outside"),
        (None, "tool_lost"),
        (tool((0, 0, 1), (np.nan, 5)), "tool_lost"),
        (tool((0, np.nan, 1)), "tool_lost"),
        (tool((0, 0, np.inf)), "tool_lost"),
        (tool((0, 0, 0)), "tool_lost"),
    ],
)
def test_slows_then_holds_then_recovers(seen, reason):
    tools = [VISIBLE] * 2 + [seen] * 12 + [VISIBLE]
    assert watch(tools) == [GO] * 5 + [SLOW] * 7 + [(0.0, reason)] * 2 + [GO]
    assert watch(tools, moving=["PSM2"]) == watch(tools, enabled=False) == [GO] * 15


def test_a_tool_that_was_never_found_is_lost():
    assert watch([None] * 11) == [GO] * 3 + [SLOW] * 7 + [(0.0, "tool_lost")]


def test_occlusion_is_normal_work_unless_limited():
    assert watch([OCCLUDED] * 100) == [GO] * 100
    tools = [VISIBLE] + [OCCLUDED] * 10 + [None] + [OCCLUDED] * 10 + [VISIBLE]
    assert watch(tools, max_occluded_s=2) == [GO] * 21 + [(0.0, "tool_occluded"), GO]


def test_keypoints_go_stale_and_old_ones_do_not_refresh_them():
    guard = VisibilityGuard(GuardSettings())
    for time in (10, 9, np.nan, np.inf):
        guard.update(time, {"PSM1": VISIBLE})
    verdicts = [guard.verdict(now, ["PSM1"]) for now in (11.05, 11.1, 11.75, 11.8)]
    assert verdicts == [GO, SLOW, SLOW, (0.0, "stale_keypoints")]
    guard.update(12, {"PSM1": OUTSIDE})
    assert guard.verdict(12, ["PSM1"]) == (0.0, "tool_outside")


def test_only_a_predictor_that_has_given_keypoints_must_keep_giving_them():
    guard = VisibilityGuard(GuardSettings())
    guard.update(0, None)
    assert guard.verdict(5, ["PSM1"]) == GO
    guard.update(5, {"PSM1": VISIBLE})
    guard.update(6, None)
    assert guard.verdict(7, ["PSM1"]) == (0.0, "tool_lost")


@pytest.mark.parametrize(("enabled", "missing"), [(True, ["c", "d"]), (False, [])])
def test_preflight_finds_the_tips_within_the_view(enabled, missing):
    guard = VisibilityGuard(GuardSettings(enabled=enabled))
    guard.update(0, {"d": VISIBLE})
    guard.update(1, {"a": VISIBLE, "b": OCCLUDED, "c": OUTSIDE})
    assert guard.missing("abcd") == missing


@given(st.lists(st.tuples(st.sampled_from(["visible", "occluded", "outside", "lost"]), st.integers(1, 12)), max_size=8))
def test_holds_exactly_when_no_image_of_the_last_second_had_the_tip_in_view(spells):
    kinds = {"visible": VISIBLE, "occluded": OCCLUDED, "outside": OUTSIDE, "lost": None}
    names = [name for name, steps in spells for _ in range(steps)]
    for step, (_, reason) in enumerate(watch([kinds[name] for name in names])):
        assert bool(reason) == (step >= 10 and set(names[step - 10 : step + 1]) <= {"outside", "lost"})


@pytest.mark.parametrize(
    "wrong",
    [
        {"hold_after_s": np.inf},
        {"slow_after_s": 2},
        {"slow_scale": 2},
        {"stale_after_s": 0},
        {"max_occluded_s": np.nan},
    ],
)
def test_refuses_settings_that_would_defeat_it(wrong):
    with pytest.raises(InputError, match=next(iter(wrong))):
        GuardSettings(**wrong)
