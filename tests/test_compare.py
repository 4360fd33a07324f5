"""`sst-eval compare`, on a barely trained policy whose trials are cut short."""

import base64
import csv
import io
import re
import shutil

import av
import numpy as np
import pytest
from filelock import FileLock

pytest.importorskip("mujoco", reason="the simulator needs Python 3.11")

from robot.loop import LoopSettings
from sst.cli import data, train
from sst.cli.eval import main
from sst.evaluation import trials
from sst.evaluation.measures import rms_jerk, wilson_interval
from surgical3d.tasks import TASKS, describe_task

SCENES = ("--seed", 100, "--workers", 1)


@pytest.fixture(scope="module", autouse=True)
def short_trials():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(trials, "LoopSettings", lambda rate_hz, _, **rest: LoopSettings(rate_hz, 0.4, **rest))
        yield


@pytest.fixture(scope="module")
def policy(tmp_path_factory):
    out = tmp_path_factory.mktemp("compare")
    data.main(["collect", "--episodes", "1", "--seed", "100", "--out", str(out / "data")])
    train.main(["policy", "--data", str(out / "data"), "--out", str(out / "run"), "--steps", "2"])
    shutil.rmtree(out / "run" / "cache")
    return out / "run"


def test_the_measures_match_hand_worked_cases():
    assert wilson_interval(8, 10) == pytest.approx([0.4902, 0.9433], abs=1e-4)
    time = np.arange(31) / 30
    positions = np.zeros((31, 2, 3))
    positions[:, 0, 0], positions[:, 0, 1] = 0.5 * time**3, 4 / 6 * time**3 + time**2
    assert rms_jerk(time, positions) == pytest.approx(5)
    assert rms_jerk(time[:7], positions[:7]) is None


@pytest.mark.parametrize("task", TASKS)
def test_every_task_says_what_it_simplifies(task):
    assert all(len(text) > 40 for text in describe_task(task).values())


def test_three_reports_give_the_same_scores_and_keep_names_as_text(policy, tmp_path, monkeypatch, run_json):
    monkeypatch.chdir(tmp_path)
    name = "=1+1|<b>*"
    shutil.copytree(policy, name)
    result = run_json(main, "compare", name, "expert", "--episodes", 1, "--out", "out", *SCENES)
    learned, expert = result["cells"]
    assert (learned["success_rate"], learned["time_s"], learned["samples_seen"]) == (0, None, 32)
    assert (expert["success_rate"], expert["latency_ms"], expert["samples_seen"]) == (1, None, None)
    assert learned["latency_ms"] > 0 and expert["jerk_m_s3"] > 0 and 3 < expert["time_s"] < 15
    assert [file.name for file in tmp_path.glob("out/trials/peg/*/*.h5")] == ["peg-seed100-00000.h5"] * 2

    page, markdown, sheet = ((tmp_path / f"out/report.{kind}").read_text("utf-8") for kind in ("html", "md", "csv"))
    for text in (page, markdown):
        assert "1/1 (21\N{EN DASH}100%)" in text and "0/1 (0\N{EN DASH}79%)" in text
        assert "out of time before the grasp" in text and "not a real robot" in text
    assert all("The liver is rigid" in text for text in (page, markdown, sheet))
    assert "=1+1|&lt;b&gt;*" in page and name not in page
    assert r"| =1+1\|&lt;b&gt;\* | 0/1" in markdown
    rows = [(row["policy"], row["stage"], row["successes"]) for row in csv.DictReader(io.StringIO(sheet))]
    assert rows == [(who, stage, n) for who, n in ((f"'{name}", "0"), ("expert", "1")) for stage in ("grasp", "whole")]

    [source] = re.findall(r'(?:src|href)="([^"]*)"', page)
    with av.open(io.BytesIO(base64.b64decode(source.removeprefix("data:video/webm;base64,")))) as video:
        assert sum(1 for _ in video.decode()) == 5


def test_an_interrupted_comparison_resumes_and_takes_more_tasks(policy, tmp_path, monkeypatch, run_json):
    command = ("compare", policy, "--episodes", 2, "--out", tmp_path, *SCENES)
    record_rollout, recorded = trials.record_rollout, []

    def interrupt_the_second(path, *rest):
        result = record_rollout(path, *rest)
        recorded.append(path.stem)
        if len(recorded) == 2:
            raise KeyboardInterrupt
        return result

    monkeypatch.setattr(trials, "record_rollout", interrupt_the_second)
    with pytest.raises(SystemExit, match="130"):
        run_json(main, *command)
    first = run_json(main, *command)
    assert run_json(main, *command) == first and len(first["cells"][0]["failed"]) == 2
    assert recorded == ["peg-seed100-00000", "peg-seed100-00001", "peg-seed100-00001"]
    kept, added = run_json(main, *command, "--task", "peg-wide")["cells"]
    assert kept == first["cells"][0] and added["task"] == "peg-wide"


def test_mistakes_are_refused_and_leave_results_alone(policy, tmp_path, run_json, refusal):
    run, out = shutil.copytree(policy, tmp_path / "run"), tmp_path / "out"
    command = ("--episodes", 1, "--out", out, *SCENES)
    assert "at least one run" in refusal(main, "compare", *command)
    assert "no task called pig" in refusal(main, "compare", run, "--task", "pig", *command)
    assert "nowhere does not exist" in refusal(main, "compare", run, tmp_path / "nowhere", *command)
    assert not out.exists()
    assert "already holds something" in refusal(main, "compare", "expert", "--out", run)

    (run / "history.json").unlink()
    assert run_json(main, "compare", run, *command)["cells"][0]["samples_seen"] is None
    page = (out / "report.html").read_bytes()
    assert "other settings" in refusal(main, "compare", "expert", *command, "--episodes", 2)
    with FileLock(out / ".lock"):
        assert "Another comparison is running" in refusal(main, "compare", "expert", *command)
    (run / "policy.json").write_text((run / "policy.json").read_text() + "\n")
    assert "has changed since its trials" in refusal(main, "compare", run, *command)
    (out / "comparison.json").write_text("notes")
    assert "not the record of a comparison" in refusal(main, "compare", "expert", *command)
    assert (out / "report.html").read_bytes() == page
