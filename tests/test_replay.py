import json
from dataclasses import replace

import numpy as np
import pytest
from recordings import Scripted, idle, make_episode, motionless, oracle, straight

from robot.loop import LoopSettings
from robot.observation import Commander
from robot.safety import Limits
from sst.evaluation.replay import evaluate_replay, summarise_replay

TIME = np.arange(91) / 30


def episode(name="new", speed=1):
    return make_episode(TIME, {"PSM1": lambda time: straight(speed * time), "PSM2": idle}, name=name)


def evaluate(predictor, episodes, rate_hz=10, **settings):
    settings = LoopSettings(rate_hz, max_duration_s=0.1, **settings)
    result = evaluate_replay(predictor, episodes, lambda episode: episode.source.name == "old", settings, Limits())
    return json.loads(json.dumps(result, allow_nan=False))


@pytest.mark.parametrize(("rate_hz", "samples"), [(10, 21), (15, 31)])
def test_a_perfect_policy_scores_zero_and_the_idle_arm_does_not_count(rate_hz, samples):
    result = evaluate(oracle(episode()), [episode()], rate_hz)
    assert result["position_error_mm"] < 1e-3
    assert result["stand_still_error_mm"] == pytest.approx(5)
    expected = {"position_error_mm": 0, "rotation_error_deg": 0, "stand_still_error_mm": 10, "samples": samples}
    assert result["held_out"]["1s"] == pytest.approx({**expected, "stand_still_error_deg": np.degrees(0.1)}, abs=1e-3)
    assert (result["scored_on"], result["training"], result["episodes"][0]["arms"]) == ("held_out", None, ["PSM1"])


def test_training_episodes_are_reported_apart():
    result = evaluate(motionless(), [episode("old", speed=2), episode()], blend_s=0)
    assert result["position_error_mm"] == pytest.approx(5)
    assert result["training"]["0.5s"]["position_error_mm"] == pytest.approx(10)
    assert [(row["source"], row["trained_on"]) for row in result["episodes"]] == [("old", True), ("new", False)]
    assert summarise_replay(result).splitlines()[1].split()[:7] == ["Held", "out", "(1)", "0.5s", "5.00", "mm", "2.9"]

    result = evaluate(motionless(), [episode("old")])
    assert (result["scored_on"], result["held_out"]) == ("training", None)
    assert "trained on every one" in summarise_replay(result)


def test_a_horizon_beyond_the_chunk_is_null():
    result = evaluate(oracle(episode()), [episode()], inference_delay_s=0.15)
    assert result["held_out"]["1s"] is None
    assert result["position_error_mm"] == pytest.approx(5 * 2 / 26, abs=1e-3)  # It holds for the first two ticks.
    assert "too short" in summarise_replay(result)


def test_only_demonstrated_motion_is_scored():
    disturbed = episode()
    disturbed.arms["PSM1"].setpoint_pose[45:, 1, 3] += 0.02
    disturbed.arms["PSM1"].commander[45] = Commander.DISTURBANCE
    result = evaluate(motionless(), [disturbed])
    assert result["stand_still_error_mm"] == pytest.approx(5)
    assert result["held_out"]["0.5s"]["samples"] == 21


def test_a_broken_policy_scores_as_standing_still():
    still = motionless().answer
    result = evaluate(
        Scripted(lambda seen: replace(still(seen), actions={"PSM1": np.full((9, 7), np.nan)})), [episode()]
    )
    assert result["position_error_mm"] == result["stand_still_error_mm"] == pytest.approx(5)
    assert "30 with invalid chunk" in summarise_replay(result)
