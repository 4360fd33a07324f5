import numpy as np
import pytest

from robot.episode_file import read_episode
from robot.frames import invert, rotation_from_vector, transform_points
from robot.observation import LEFT, RIGHT, Image, Observation
from sst.cli import deploy

pytest.importorskip("mujoco", reason="the simulator needs Python 3.11")

from robot.loop import run_loop
from sst.rollouts import Driver, Purpose, Scene
from surgical3d.soft_body import Pulls, SoftBody
from surgical3d.tasks.base import has_ended
from surgical3d.tasks.cameras import CAMERAS
from surgical3d.tasks.gallbladder_expert import CUTTER, GRASPER, TIP
from surgical3d.tasks.peg_expert import OPEN_JAW, SQUEEZING_JAW
from surgical3d.tasks.two_hands import towards

STILL, UP = np.zeros(3), np.array([0.0, 0.0, 1.0])
NO_STAGE = {"grasp": False, "dissection": False, "whole": False}


def build(index=0, camera="calibrated"):
    return Scene("gallbladder", Purpose.TRIAL, 100, index, camera).build()


def drive(task, seconds, until=lambda: False, **hands):
    """The expert, without mistakes or pictures. Each of `hands` gives an arm's velocity and jaw in its place."""
    simulator, driver = task.simulator, Driver.expert(task)
    decide, end = driver.predictor._decide, simulator.now() + seconds
    driver.predictor._decide = lambda states: decide(states) | {name: hand() for name, hand in hands.items()}
    driver.predictor._draw_mistake = lambda moves: []

    def observe():
        blank, now = np.zeros((1, 1, 3), np.uint8), simulator.now()
        states = {name: arm.state() for name, arm in simulator.arms.items()}
        return Observation(now, {eye: Image(blank, now) for eye in (LEFT, RIGHT)}, states)

    def stop(seen):
        return has_ended(task) or until() or seen.time > end

    simulator.observe = observe
    run_loop(simulator, simulator, driver.predictor, driver.settings, driver.limits, stop)


def tip(task, arm=CUTTER):
    return transform_points(task.simulator.arms[arm].world_from_tool(), TIP)


def reach(task, goal, jaw=0.0, arm=CUTTER):
    return lambda: (towards(goal - tip(task, arm), 0.02), jaw)


def wait():
    return STILL, 0.0


def retracted():
    task = build()
    drive(task, 3.5, PSM1=wait)
    assert task.stages == NO_STAGE | {"grasp": True}
    return task


def sweep(task, jaw=0.0, **hands):
    """Through the middle of the strands, from right to left. Returns how near the tip came to the last."""
    middles = (task.organ.feet + task.organ.tops) / 2
    for goal, seconds in ((middles[-1] + 0.004 * task.organ.along, 1.5), (middles[10], 0.8), (middles[0], 1.2)):
        drive(task, seconds, PSM1=reach(task, goal, jaw), **hands)
    return np.linalg.norm(tip(task) - goal)


def test_the_expert_succeeds_through_the_command(tmp_path, run_json):
    command = ("--robot", "sim", "--policy", "expert", "--task", "gallbladder", "--seed", 100, "--episodes", 1)
    result = run_json(deploy.main, *command, "--out", tmp_path)
    assert result["stages"] == {"grasp": 1, "dissection": 1, "whole": 1}
    assert read_episode(tmp_path / result["trials"][0]["file"]).info.success


@pytest.mark.parametrize("index", [1, 2])
def test_the_stages_come_in_order(index):
    task = build(index)
    for count, stage in enumerate(NO_STAGE, 1):
        drive(task, 8, until=lambda stage=stage: task.stages[stage])
        assert list(task.stages.values()) == [True] * count + [False] * (3 - count)
    assert task.success and task.failure is None and not task.organ.intact.any()


def test_doing_nothing_scores_nothing():
    task = build()
    task.simulator.sleep_until(task.time_limit_s)
    assert (task.stages, task.failure) == (NO_STAGE, None)
    assert task.organ.intact.all() and task.organ.furthest_moved < 1e-4


def test_a_sweep_cuts_only_a_retracted_boundary_and_only_with_closed_jaws():
    slack, opened, closed = build(), retracted(), retracted()
    assert sweep(slack, PSM2=wait) < 0.002
    assert slack.stages == NO_STAGE and slack.organ.intact.all()
    assert sweep(opened, jaw=0.8) < 0.002
    assert opened.organ.intact.all()
    sweep(closed)
    assert closed.success


@pytest.mark.parametrize("arm", [CUTTER, GRASPER])
def test_cutting_the_liver_fails_for_good(arm):
    task = build()
    goal = task.organ.feet[10] - 0.012 * task.organ.back - 0.01 * UP
    drive(task, 5, **{CUTTER: wait, GRASPER: wait, arm: reach(task, goal, arm=arm)})
    assert task.failure == "cut the liver"
    assert -0.004 < task.organ.above_liver(tip(task, arm)[None])[0] < 0


def test_no_dissection_makes_up_for_a_cut_liver():
    task = retracted()
    drive(task, 5, PSM1=reach(task, task.organ.feet[-1] - 0.005 * (UP + task.organ.back)))
    assert task.failure == "cut the liver"
    task.organ.intact[:] = False
    task.simulator.sleep_until(task.simulator.now() + 0.1)
    assert not task.success


def test_pulling_too_far_tears_the_gallbladder_and_cautery_burns_it():
    pulled, burnt = retracted(), retracted()
    drive(pulled, 2, PSM1=wait, PSM2=lambda: (0.02 * UP, SQUEEZING_JAW))
    drive(burnt, 5, PSM1=reach(burnt, burnt.organ.tops[-1] + 0.004 * (UP + burnt.organ.back)))
    assert (pulled.failure, burnt.failure) == ("tore the gallbladder", "burnt through the gallbladder")


def test_jaws_that_are_already_closed_do_not_grasp_and_open_ones_let_go():
    task = build()
    drive(task, 0.5, PSM1=wait, PSM2=wait)
    drive(task, 2.5, PSM1=wait, PSM2=reach(task, task.organ.ridge[0] - 0.002 * UP, arm=GRASPER))
    assert task.organ.retraction is None and task.organ.furthest_moved > 0.001

    task = retracted()
    assert task.simulator.arms[GRASPER].state().measured_jaw == pytest.approx(0.25, abs=0.03)
    drive(task, 2, PSM1=wait, PSM2=lambda: (0.003 * UP, OPEN_JAW))
    assert task.organ.retraction is None and task.organ.stretch.max() < 0.001


def test_the_expert_goes_back_for_a_strand_that_it_missed():
    task = build()
    drive(task, 8, until=lambda: task.stages["dissection"])
    task.organ.intact[-4] = True
    drive(task, 5)
    assert task.success


@pytest.mark.parametrize("camera", CAMERAS)
def test_the_grasp_point_varies_and_it_and_the_boundary_are_in_view(camera):
    ridges = []
    for index in range(6):
        task = build(index, camera)
        organ, endoscope = task.organ, task.simulator.stage.endoscope
        points = np.vstack([organ.feet, organ.ridge, organ.ridge + 0.012 * UP + 0.006 * organ.back])
        pixels = endoscope.calibration.left.project(transform_points(invert(endoscope.world_from_left), points))
        assert (pixels > 10).all() and (pixels + 10 < endoscope.calibration.size[::-1]).all()
        ridges.append(organ.ridge.mean(0))
    assert (np.ptp(ridges, axis=0) > 0.003).all()


def test_a_soft_body_follows_a_turn_without_straining():
    rest = np.indices((2, 2, 2)).reshape(3, -1).T.astype(float)
    body, turned = SoftBody(rest, np.arange(8)[None]), rest @ rotation_from_vector((0.5, 1.0, 0.3)).T
    for _ in range(200):
        body.step([Pulls(np.eye(8)[:3], turned[:3], 10.0)])
    np.testing.assert_allclose(body.nodes, turned, atol=1e-3)
