"""`sst-eval compare` and `table`, on barely trained policies whose trials are cut short."""

import base64
import csv
import io
import json
import re
import shutil

import av
import numpy as np
import pytest
from browser import MARKUP
from filelock import FileLock
from safetensors.torch import load_file
from torch.testing import assert_close

from sst.report.comparison import write_reports

pytest.importorskip("mujoco", reason="the simulator needs Python 3.11")

from robot.loop import LoopSettings
from sst.cli.eval import main
from sst.evaluation import trials
from sst.evaluation.measures import rms_jerk, wilson_interval
from sst.evaluation.table_plan import read_plan
from surgical3d.tasks import TASKS, describe_task

ABLATIONS = ["landmarks", "untrained-backbone", "no-keypoints"]
ABLATIONS += [f"{connector}-no-landmarks" for connector in ("msfc", "msc", "lfc")]
SCENES = ("--seed", 100, "--workers", 1)
PLAN = """
{demonstrations: 1, episodes: 1, seed: 7, minutes: 1, long_minutes: 2, rows: [
  {name: ours, config: sst-compact, tasks: [peg, knot], steps: 2, batch_size: 3},
  {name: srt, config: srt-cpu, tasks: [peg], steps: 1, batch_size: 2, size: [32, 64],
   model: {vision: {pretrained: null, frozen_stages: 0}}}]}
"""


@pytest.fixture(scope="module", autouse=True)
def short_trials():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(trials, "LoopSettings", lambda rate_hz, _, **rest: LoopSettings(rate_hz, 0.4, **rest))
        yield


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """The command, and its folder once it has run."""
    folder = tmp_path_factory.mktemp("table")
    (folder / "plan.yaml").write_text(PLAN)
    command = ("table", "--config", folder / "plan.yaml", "--task", "peg", "--out", folder / "out", *SCENES)
    main(list(map(str, command)))
    return command, folder / "out"


@pytest.fixture
def policy(table):
    return table[1] / "runs" / "peg" / "ours"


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
    assert (learned["success_rate"], learned["time_s"], learned["samples_seen"]) == (0, None, 6)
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


def test_a_browser_shows_the_report_and_a_tasks_name_as_text(table, tmp_path, browse):
    out = shutil.copytree(table[1] / "comparison", tmp_path / "comparison")
    write_reports(out, json.loads((out / trials.RESULTS).read_text().replace('"peg"', json.dumps(MARKUP))))
    shown = browse(out / "report.html")
    assert MARKUP in shown["text"] and shown["videos"] >= 2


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

    (run / "run.json").unlink()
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


def test_the_table_trains_every_row_on_the_same_demonstrations_once(table, run_json, refusal):
    command, out = table
    written = {file: file.stat().st_mtime_ns for kind in ("h5", "safetensors") for file in out.rglob(f"*.{kind}")}
    result = run_json(main, *command)
    assert [(cell["name"], cell["samples_seen"]) for cell in result["cells"]] == [
        ("expert", None),
        ("ours", 6),
        ("srt", 2),
    ]
    assert result["seed"] == 100 and result["cells"][2]["training_minutes"] > 0
    assert "the same 1 demonstrations" in (out / "comparison" / "report.md").read_text("utf-8")
    ours, srt = (json.loads((out / "runs/peg" / name / "policy.json").read_bytes()) for name in ("ours", "srt"))
    assert ours["training_episodes"] == srt["training_episodes"] and (len(ours["cameras"]), len(srt["cameras"])) == (
        2,
        4,
    )
    assert not list(out.rglob("cache")) and written == {file: file.stat().st_mtime_ns for file in written}
    assert "other settings" in refusal(main, *command, "--demonstrations", 2)


def test_chosen_rows_train_side_by_side_as_they_would_alone(table, tmp_path, run_json):
    twin = "  {name: twin, config: sst-compact, tasks: [peg], steps: 2, batch_size: 3},\n"
    (tmp_path / "plan.yaml").write_text(PLAN.replace("rows: [\n", f"one_core: true, rows: [\n{twin}"))
    out = tmp_path / "out"
    flags = ("--config", tmp_path / "plan.yaml", "--task", "peg", "--row", "twin", "ours", "--workers", 2)
    result = run_json(main, "table", *flags, "--out", out)
    assert [cell["name"] for cell in result["cells"]] == ["expert", "twin", "ours"]
    assert "Each run had one core" in result["remark"] and not (out / "runs/peg/srt").exists()
    alone = load_file(table[1] / "runs/peg/ours/model.safetensors")
    for name in ("twin", "ours"):
        assert_close(load_file(out / "runs/peg" / name / "model.safetensors"), alone, atol=1e-3, rtol=0)


@pytest.mark.parametrize("config", ["comparison", "comparison-paper"])
def test_the_presets_give_every_method_the_same_time(config, tmp_path):
    plan = read_plan(config, tmp_path, {"minutes": 3, "long_minutes": 5})
    assert list(plan.runs) == list(TASKS)
    by_steps = ABLATIONS if config == "comparison" else ()
    for name in by_steps:
        assert (plan.runs["peg-wide"][name].steps, plan.runs["peg-wide"][name].minutes) == (4000, None)
    for runs in plan.runs.values():
        assert {run.model.kind for run in runs.values()} == {"sst", "act", "diffusion"}
        timed = {name: run.minutes for name, run in runs.items() if name not in by_steps}
        assert all(minutes == (5 if name.endswith("-long") else 3) for name, minutes in timed.items())
    ablated = [run.model for run in plan.runs["peg-wide"].values() if run.model.kind == "sst"]
    assert {model.connector for model in ablated if not model.landmarks} == {"msfc", "msc", "lfc"}


def test_a_faulty_table_is_refused_before_any_work(tmp_path, refusal):
    def refused(*words, old="", new=""):
        (tmp_path / "plan.yaml").write_text(PLAN.replace(old, new))
        return refusal(main, "table", "--out", tmp_path / "out", "--config", tmp_path / "plan.yaml", *words)

    assert "neither a file nor one of the presets" in refused("--config", "paper")
    assert "needs a fine-tuned MASt3R" in refused("--config", "comparison-paper")
    assert "`minutes` must be positive" in refused("--minutes", 0)
    assert "no row for the task peg-wide" in refused("--task", "peg-wide")
    assert "No row is called srt in knot. There are ours." in refused("--task", "knot", "--row", "srt")
    assert "is not valid YAML" in refused(old="]}")
    assert "needs `rows`" in refused(old="rows", new="lines")
    assert "row 2: The setting `name`" in refused(old="name: srt", new="name: ../srt")
    assert "row 2: peg already has a row called ours" in refused(old="name: srt", new="name: ours")
    assert "row 1: There is no task called knit" in refused(old="knot", new="knit")
    assert "row 1: sst-compact: There is no setting `stops`" in refused(old="steps", new="stops")
    assert not (tmp_path / "out").exists()
