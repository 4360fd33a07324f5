"""`sst-data check` and `refuse_blocking`, on one simulated episode with faults planted in it."""

import json
import shutil
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace

import cv2
import jhu_folder
import numpy as np
import planted_faults as planted
import pytest
import training_data
from browser import MARKUP
from recordings import make_episode

from robot.episode import Hold
from robot.episode_file import read_episode, write_episode
from robot.errors import InputError
from robot.observation import Commander
from sst.cli.data import main
from sst.data.checks import refuse_blocking
from sst.data.collect import collect
from sst.data.episodes import open_episodes

STEPS = 36  # Until the peg is up.
NEED_MATCHES = ("swapped eyes", "misfit")  # Training leaves these to `fit_views`.


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    collect(folder, "peg", episodes=1, seed=0, workers=1)
    return planted.only_steps(planted.loaded(open_episodes(folder)[0]), np.arange(STEPS))


@pytest.fixture
def check(capsys):
    """What the command printed as JSON. It must exit 1 exactly if a finding blocks."""

    def run(path, *words, page=False):
        capsys.readouterr()
        code = 0
        try:
            main(["check", *map(str, (path, *words)), "--workers", "1", "--json", *["--no-page"] * (not page)])
        except SystemExit as exit_:
            code = exit_.code
        result = json.loads(capsys.readouterr().out)
        assert code == any(finding["severity"] == "blocking" for finding in result["findings"])
        return result

    return run


def stored(folder, **episodes):
    folder.mkdir(parents=True, exist_ok=True)
    for name, episode in episodes.items():
        write_episode(folder / f"{name}.h5", episode)
    return folder


def blind(episode):
    """Quick to check, for what needs no images."""
    return replace(episode, cameras={})


def kinds(result):
    return [finding["kind"] for finding in result["findings"]]


def test_a_clean_recording_has_no_findings(clean, check, tmp_path):
    result = check(stored(tmp_path, calibrated=clean, uncalibrated=planted.uncalibrated(clean)))
    assert result["findings"] == []
    assert [(note["kind"], note["subject"]) for note in result["notes"]] == [("idle-arm", "PSM2")]
    assert result["checked"][0]["rates_hz"] == {"arms": 10, "left": 10, "right": 10}


@pytest.mark.parametrize("name", planted.FAULTS)
def test_a_planted_fault_is_found_and_stops_training_only_if_it_blocks(clean, check, tmp_path, name):
    kind, blocks, plant = planted.FAULTS[name]
    result = check(stored(tmp_path, faulty=plant(clean)))
    assert set(kinds(result)) == {kind} and result["blocking"] == blocks
    assert result["findings"][0]["episode"] == str(tmp_path / "faulty.h5")
    if not blocks:
        refuse_blocking(open_episodes(tmp_path))
    elif name not in NEED_MATCHES:
        with pytest.raises(InputError, match=r"faulty\.h5"):
            refuse_blocking(open_episodes(tmp_path))


@pytest.mark.parametrize("frames", [-3, 4])
def test_import_corrects_the_lag_that_check_names(clean, check, run_json, tmp_path, frames):
    (finding,) = check(stored(tmp_path / "raw", late=planted.lagged(clean, frames)))["findings"]
    assert abs(finding["lag_ms"] - 100 * frames) < 50 and f"--lag-ms {finding['lag_ms']}`" in finding["message"]
    run_json(main, "import", tmp_path / "raw", "--out", tmp_path / "fixed", "--lag-ms", finding["lag_ms"])
    result = check(tmp_path / "fixed")
    assert result["findings"] == [] and abs(result["checked"][0]["lag_ms"]) < 30


def test_video_of_another_motion_gives_no_lag(clean, check, tmp_path):
    shuffled = planted.showing(clean, np.random.default_rng(0).permutation(STEPS))
    result = check(stored(tmp_path, shuffled=shuffled))
    assert "lag" not in kinds(result) and result["checked"][0]["lag_ms"] is None


def test_episodes_are_compared_with_each_other(clean, check, tmp_path):
    both = blind(replace(clean, arms=dict.fromkeys(clean.arms, clean.arms["PSM1"])))
    slow = replace(both, time=2 * both.time, info=replace(both.info, rate_hz=5))
    findings = check(stored(tmp_path, a=both, b=both, one_handed=blind(clean), slow=slow))["findings"]
    found = {(x["kind"], x["episode"]) for x in findings if x["kind"] != "no-images"}
    assert found == {("idle-arm", str(tmp_path / "one_handed.h5")), ("rate", str(tmp_path / "slow.h5"))}


def test_a_held_robots_wait_is_no_gap(clean, check, tmp_path):
    waiting = planted.FAULTS["gap"][2](blind(clean))
    assert "gap" in kinds(check(stored(tmp_path / "a", episode=waiting)))
    assert "gap" not in kinds(check(stored(tmp_path / "b", episode=replace(waiting, holds=(Hold(1.1, "pedal"),)))))


def test_training_accepts_pauses_holds_and_made_up_recordings(clean, tmp_path):
    pause = np.concatenate([np.arange(10), np.full(60, 10), np.arange(11, STEPS)])
    paused = planted.only_steps(clean, pause)
    time = np.arange(len(pause)) / 10
    paused = replace(paused, time=time, cameras={k: replace(x, time=time) for k, x in paused.cameras.items()})
    made_up = [make_episode(np.arange(30) / 10), read_episode(training_data.write_episode(tmp_path / "a.h5", 0))]
    refuse_blocking([clean, paused, *made_up, *open_episodes(jhu_folder.build_made_up_jhu_folder(tmp_path / "jhu", 1))])
    stale = planted.FAULTS["stale eye"][2](clean)
    held = np.where(np.arange(STEPS) > 6, Commander.HOLD, Commander.DEMONSTRATOR)
    refuse_blocking([replace(stale, arms={name: replace(arm, commander=held) for name, arm in clean.arms.items()})])
    with pytest.raises(InputError, match="The right eye is frozen"):
        refuse_blocking([planted.frozen(paused, 0, 1, ["right"])])


def test_unreadable_episodes_hide_no_other_and_shared_findings_are_grouped(clean, check, capsys, tmp_path):
    damaged = planted.with_frames(clean, left=[b"no image"] * STEPS)
    stored(tmp_path, a=blind(clean), b=blind(clean), c=blind(clean), damaged=damaged)
    (tmp_path / "cut.h5").write_bytes((tmp_path / "a.h5").read_bytes()[:900])
    assert kinds(check(tmp_path)) == ["no-images"] * 3 + ["unreadable"] * 2
    with pytest.raises(SystemExit):
        main(["check", str(tmp_path), "--no-page", "--workers", "1"])
    printed = capsys.readouterr().out
    assert printed.count("no-images") == 1 and "a.h5 and 2 more" in printed


def test_a_browser_shows_the_page_and_a_tasks_name_as_text(clean, tmp_path, browse):
    named = replace(clean, info=replace(clean.info, task=MARKUP))
    source = stored(tmp_path / "data", one=planted.FAULTS["frozen eye"][2](named))
    with suppress(SystemExit):
        main(["check", str(source), "--out", str(tmp_path / "page.html"), "--workers", "1"])
    shown = browse(tmp_path / "page.html")
    assert MARKUP in shown["text"] and "right eye is frozen" in shown["text"] and shown["pictures"] == 2


def test_the_page_is_one_file_keeps_text_as_text_and_replaces_nothing(clean, check, refusal, tmp_path, monkeypatch):
    odd = replace(clean, arms={r"<i>$\x$": clean.arms["PSM1"]}, info=replace(clean.info, task="<script>a</script>"))
    source = stored(tmp_path / "data", **{"<b>": planted.FAULTS["frozen eye"][2](odd)})
    monkeypatch.chdir(tmp_path)
    earlier = tmp_path / "runs" / "checks" / "check-data.html"
    earlier.parent.mkdir(parents=True)
    earlier.write_text("earlier")
    page = (tmp_path / check(source, page=True)["report"]).read_text()
    assert earlier.read_text() == "earlier" and len(list(source.iterdir())) == 1
    assert "&lt;script&gt;" in page and "&lt;b&gt;.h5" in page and "<script" not in page and "<i>" not in page
    assert page.count('src="data:image/') == page.count("src=") == 2 and "right eye is frozen" in page
    assert "already exists" in refusal(main, "check", source, "--out", earlier)
    assert "only read" in refusal(main, "check", source, "--out", source / "page.html")


def test_what_is_no_recording_is_refused(refusal, tmp_path):
    assert "does not exist" in refusal(main, "check", tmp_path / "absent")
    assert "holds no episodes" in refusal(main, "check", tmp_path)
    assert "is not a file" in refusal(main, "check", tmp_path, "--calibration", tmp_path / "absent.yaml")
    (tmp_path / "a.h5").write_text("text")
    assert "a.h5" in refusal(main, "check", tmp_path)


def test_folders_of_pairs(clean, check, refusal, tmp_path):
    left, right = (clean.rgb(eye, 0)[..., ::-1] for eye in planted.EYES)
    images = {"good/a_L.png": left, "good/a_R.png": right, "good/depth_left.png": left, "lone/left/1.png": left}
    for name, image in (images | {"same/left.png": left, "same/right.png": left}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(tmp_path / name), image)
    assert kinds(check(tmp_path)) == ["missing-eye", "identical-eyes"]
    (tmp_path / "empty.yaml").touch()
    assert "empty.yaml" in refusal(main, "check", tmp_path / "good", "--calibration", tmp_path / "empty.yaml")


def test_checking_needs_no_torch():
    code = "import sys, sst.report.check; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_real_bags_and_datasets(samples, check, refusal, tmp_path):
    assert kinds(check(samples / "rosbag" / "pitch_exp_traj_01_test_cropped.bag")) == ["no-jaw", "no-images"]
    assert "no dVRK arm" in refusal(main, "check", samples / "rosbag" / "ros2_mcap_talker")
    assert "only metadata" in refusal(main, "check", samples / "lerobot" / "v30_meta_only")
    refuse_blocking(open_episodes(jhu_folder.build_jhu_folder(tmp_path, samples, episodes=1, seconds=2.5)))


def test_real_pairs(samples, check, tmp_path):
    for name in ("invivo_seq6", "laparoscope_chessboard"):  # Dark where near, and converged.
        assert check(samples / "stereo" / name)["findings"] == []
    bench = samples / "stereo" / "dvrk_bench"
    (finding,) = check(bench, "--calibration", *(samples / "calibration" / "ros_camera_info").iterdir())["findings"]
    assert finding["kind"] == "calibration" and "12.6 mm" in finding["message"]
    shutil.copy(bench / "kv_1_l.png", tmp_path / "right.png")
    shutil.copy(bench / "kv_1_r.png", tmp_path / "left.png")
    assert kinds(check(tmp_path)) == ["swapped-eyes"]


def test_what_a_reader_repairs_or_refuses_is_reported_with_each_cause(check, capsys, tmp_path):
    for name, column, change in (
        ("back", "timestamp", lambda stamps: [*stamps[:5], stamps[3], *stamps[6:]]),
        ("degrees", "psm1_jaw", np.degrees),
        ("millimetres", "psm1_pose.position.z", lambda metres: np.multiply(metres, 1000)),
    ):
        columns = jhu_folder.made_up_columns(12)
        jhu_folder.write_episode(
            tmp_path / name, columns | {column: change(columns[column])}, jhu_folder.made_up_frames(12)
        )
    found = [(x["kind"], x["severity"]) for x in check(tmp_path)["findings"]]
    assert ("stamps-step-back", "warning") in found and found.count(("units", "blocking")) == 2
    with pytest.raises(SystemExit):
        main(["check", str(tmp_path), "--no-page", "--workers", "1"])
    printed = capsys.readouterr().out
    assert "--read.angle-unit" in printed and "--read.length-unit" in printed
