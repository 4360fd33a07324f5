import numpy as np
import pytest

from robot.errors import InputError

pytest.importorskip("mujoco", reason="the simulator needs Python 3.11")

import gymnasium
from gymnasium.utils.env_checker import check_env

from surgical3d.environments import ACTION_SCALE
from surgical3d.tasks import TASKS
from surgical3d.tasks.peg import PegPickup


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("task", TASKS)
def test_every_task_passes_gymnasium_s_checker(task):
    environment = gymnasium.make(f"surgical3d.environments:SST/{task}-v0", render_mode="rgb_array").unwrapped
    check_env(environment)
    assert set(environment.observation_space) == {"left", "right", "measured", "setpoint"}


def test_the_expert_s_steps_as_actions_earn_the_reward_once():
    environment = gymnasium.make("SST/peg-v0").unwrapped
    environment.reset(seed=100)
    expert = environment._task.expert()
    expert.reset()
    rewards, terminated, truncated = [], False, False
    while not (terminated or truncated):
        chunk, action = expert.predict([environment._seen]), np.zeros((2, 7))
        action[0] = chunk.actions["PSM1"][0]
        action[0, 6] -= environment._seen.arms["PSM1"].setpoint_jaw
        _, reward, terminated, truncated, info = environment.step(action / ACTION_SCALE)
        rewards.append(reward)
    assert (terminated, truncated, sum(rewards), rewards[-1]) == (True, False, 1, 1)
    assert info == {"is_success": True, "stages": {"grasp": True, "whole": True}, "failure": None}


def test_actions_are_limited_and_time_runs_out(monkeypatch):
    monkeypatch.setattr(PegPickup, "time_limit_s", 0.2)
    environment = gymnasium.make("SST/peg-v0", wrist_cameras=True)
    before, _ = environment.reset(seed=100)
    assert before in environment.observation_space and "wrist_psm2" in before
    after, *_, truncated, _ = environment.step(np.tile([50.0, 50, 0, 0, 0, 0, 0], (2, 1)))
    assert np.linalg.norm((after["setpoint"] - before["setpoint"])[:, :3], axis=1) == pytest.approx(0.008, abs=1e-5)
    assert not truncated and environment.step(np.zeros((2, 7)))[2:4] == (False, True)
    with pytest.raises(InputError, match="finite"):
        environment.step(np.full((2, 7), np.nan))
