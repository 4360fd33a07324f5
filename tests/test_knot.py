import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from robot.episode_file import read_episode
from robot.frames import displace, invert, look_at, transform_points
from robot.interfaces import ArmGoal
from robot.loop import run_loop
from robot.observation import Commander, Image, Observation
from sst.cli import data, deploy

pytest.importorskip("mujoco", reason="the simulator needs Python 3.11")

from sst.rollouts import Driver, Purpose, Scene
from surgical3d.knots import determinant, knotted_within
from surgical3d.tasks import knot_expert
from surgical3d.tasks.knot import KnotTying, score
from surgical3d.thread_kernel import SPACING

T = np.linspace(0, 2 * np.pi, 120, endpoint=False)
RING = np.column_stack([np.cos(T), np.sin(T), 0 * T])


def torus_knot(round_axis, round_tube):
    out = 2 + np.cos(round_tube * T)
    return np.column_stack([out * np.cos(round_axis * T), out * np.sin(round_axis * T), np.sin(round_tube * T)])


TREFOIL = torus_knot(2, 3)
FIGURE_OF_EIGHT = np.column_stack([torus_knot(3, 2)[:, :2], np.sin(4 * T)])
# The trefoil's shadow, but each pass lies wholly above the one before.
COIL = np.column_stack([TREFOIL[:, :2], T / 4])


def opened(loop):
    """Cut where it lies farthest out, with both ends drawn away."""
    reach = np.linspace(0, 20, 10)[1:, None]
    return np.vstack([loop[2] + reach[::-1] * (1, 0.3, 0), loop[2:-2], loop[-3] + reach * (1, -0.3, 0)])


def blind_task(index):
    """It renders only its first frames, which the expert does not look at."""
    task = Scene("knot", Purpose.TRIAL, 100, index).build()
    simulator, images = task.simulator, task.simulator.observe().images

    def observe():
        now, arms = simulator.now(), {name: arm.state() for name, arm in simulator.arms.items()}
        return Observation(now, {eye: Image(image.rgb, now) for eye, image in images.items()}, arms)

    simulator.observe = observe
    return task


def drive(task, until):
    expert = Driver.expert(task)
    run_loop(task.simulator, task.simulator, expert.predictor, expert.settings, expert.limits, lambda _: until())


def move(task, name, shift=(0, 0, 0), jaw=None, seconds=0.5):
    simulator, arm = task.simulator, task.simulator.arms[name]
    pose = displace(arm.state().setpoint_pose, arm.reported_from_world[:3, :3] @ shift, (0, 0, 0))
    simulator.command(
        {name: ArmGoal(pose, arm.state().setpoint_jaw if jaw is None else jaw)}, simulator.now() + seconds
    )
    simulator.sleep_until(simulator.now() + seconds + 0.3)


def scored_now(task):
    thread = task.thread
    post = task.simulator.arms["PSM1"].world_from_tool()
    return score(thread.points.astype(float), thread.fixed, thread.held.get("PSM2"), post)


@pytest.mark.parametrize(
    ("loop", "expected"), [(RING, 1), (COIL, 1), (TREFOIL, 3), (FIGURE_OF_EIGHT, 5), (torus_knot(2, 7), 7)]
)
def test_knots_have_their_known_determinant_from_every_side_and_in_a_mirror(loop, expected):
    for turn in Rotation.random(10, rng=100).as_matrix():
        assert determinant(loop @ turn) == determinant(-loop @ turn) == expected


def test_only_a_tight_knot_with_both_ends_out_is_a_knot():
    overhand = opened(TREFOIL)
    middle = len(overhand) // 2
    assert knotted_within(overhand, middle, 6)
    assert not knotted_within(overhand, middle, 3), "loose"
    assert not knotted_within(overhand[:-9], middle, 6), "the tail has not come out"
    assert not knotted_within(opened(COIL), middle, 6), "only coiled"
    # The tail comes back the way it went, so that a pull would undo it all.
    bight = np.vstack([overhand, overhand[::-1][: middle + 50] + np.array([0.02, 0.03, 0.05])])
    bight = np.vstack([bight, bight[-1] + np.array([0, 0, 20])])
    assert not knotted_within(bight, middle, 6)


@pytest.mark.parametrize(
    ("turns", "from_tip", "held", "looped"),
    [
        (1.1, -0.002, 0, True),
        (-1.1, -0.002, 0, True),
        (0.9, -0.002, 0, False),
        (1.1, 0.002, 0, False),
        (1.1, -0.002, None, False),
    ],
)
def test_a_loop_is_a_whole_turn_of_the_held_strand_on_the_other_tool(turns, from_tip, held, looped):
    post, angles = look_at((0.01, 0, 0.012), (0, 0, 0.012)), np.linspace(0, 2 * np.pi * turns, 40)
    along = 0.0102 + from_tip + np.linspace(0.001, -0.001, 40)
    points = transform_points(post, np.column_stack([0.004 * np.cos(angles), 0.004 * np.sin(angles), along]))
    assert score(points, range(39, 40), held, post) == {"grasp": held is not None, "loop": looped, "whole": False}


def test_an_untouched_thread_lies_still_in_view_and_scores_nothing():
    tails = []
    for index in range(3):
        task = Scene("knot", Purpose.TRIAL, 100, index).build()
        start, endoscope = task.thread.points.copy(), task.simulator.stage.endoscope
        task.simulator.sleep_until(3)
        assert np.abs(task.thread.points - start).max() < 0.001
        assert not any(task.stages.values())
        pixels = endoscope.calibration.left.project(transform_points(invert(endoscope.world_from_left), start))
        assert (pixels > 0).all() and (pixels < (256, 144)).all()
        x, y = pixels[-8:-1].round().astype(int).T
        red, _, blue = task.simulator.observe().images["left"].rgb[y, x].mean(0)
        assert blue > red + 20
        tails.append(start[-1])
    assert np.ptp(tails, axis=0).max() > 0.005


def test_the_stages_come_in_order_and_the_knot_outlasts_a_hard_pull_and_letting_go():
    task, seen = blind_task(0), []
    drive(task, lambda: seen.append(sum(task.stages.values())) or task.success)
    assert list(dict.fromkeys(seen)) == [0, 1, 2, 3]
    move(task, "PSM2", (-0.02, 0, 0))
    assert "PSM2" not in task.thread.held, "an overstretched thread slips out"
    move(task, "PSM1", jaw=0.9)
    assert not task.thread.held and scored_now(task)["whole"]
    links = np.linalg.norm(np.diff(task.thread.points[: task.thread.fixed[0]], axis=0), axis=1)
    assert links.mean() == pytest.approx(SPACING, rel=0.02)


def test_both_ends_pulled_without_the_loop_make_no_knot(monkeypatch):
    monkeypatch.setattr(knot_expert, "_LOOPED_DEG", (-2000, -1000))
    monkeypatch.setattr(knot_expert, "_LAST_DEG", 90)
    monkeypatch.setattr(knot_expert.KnotExpert, "_pulling_would_knot", lambda _: True)
    task = blind_task(1)
    drive(task, lambda: task.simulator.now() > 9)
    held = task.thread.points[[task.thread.held["PSM1"], task.thread.held["PSM2"]]]
    assert held[0, 0] - held[1, 0] > 0.045
    assert task.stages == {"grasp": True, "loop": False, "whole": False}


def test_a_dropped_loop_is_no_knot_and_is_made_again():
    task = blind_task(2)
    drive(task, lambda: task.stages["loop"])
    move(task, "PSM1", (0.015, 0, 0.006), seconds=1)
    assert not scored_now(task)["loop"] and not task.success
    drive(task, lambda: task.success)
    assert task.success


def test_after_a_miss_the_empty_jaws_come_back_shut_and_try_again(monkeypatch):
    monkeypatch.setattr(knot_expert, "_MISS_CHANCES", {"PSM2": 1, "PSM1": 0})
    monkeypatch.setattr(knot_expert, "_SLIPS_PER_S", 0)
    task, shut_and_empty = blind_task(0), []

    def note():
        state = task.simulator.arms["PSM2"].state()
        if state.setpoint_jaw < 0 and not task.thread.held:
            shut_and_empty.append(state.commander)
        return task.stages["grasp"]

    drive(task, note)
    assert task.stages["grasp"] and shut_and_empty[0] == Commander.DISTURBANCE
    assert shut_and_empty.count(Commander.DEMONSTRATOR) >= 3


def test_the_expert_ties_a_knot_through_sst_deploy(tmp_path, run_json):
    command = ("--robot", "sim", "--policy", "expert", "--task", "knot", "--episodes", 1, "--seed", 100)
    result = run_json(deploy.main, *command, "--out", tmp_path)
    assert result["stages"] == {"grasp": 1, "loop": 1, "whole": 1}
    for arm in read_episode(tmp_path / result["trials"][0]["file"]).arms.values():
        steps = np.diff(arm.setpoint_pose[:, :3, 3], axis=0)
        meant = (arm.commander[1:-1] == Commander.DEMONSTRATOR) & (arm.commander[2:] == Commander.DEMONSTRATOR)
        assert np.percentile(np.linalg.norm(np.diff(steps, axis=0), axis=1)[meant], 90) < 0.001


def test_a_demonstration_that_runs_out_of_time_is_marked_as_failed(tmp_path, monkeypatch, run_json):
    monkeypatch.setattr(KnotTying, "time_limit_s", 0.3)
    command = ("collect", "--task", "knot", "--episodes", 1, "--seed", 100, "--wrist-cameras")
    assert run_json(data.main, *command, "--out", tmp_path)["successes"] == 0
    episode = read_episode(next(tmp_path.glob("*.h5")))
    assert episode.info.success is False and set(episode.cameras) == {"left", "right", "wrist_psm1", "wrist_psm2"}
