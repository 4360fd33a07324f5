import json
import shutil
from dataclasses import replace

import cv2
import layout_files as files
import pytest
from filelock import FileLock
from motion import START_NS, STEPS, assert_same_motion, known_motion
from stereo_rig import make_rig

from robot.episode import CameraTrack
from robot.episode_file import read_episode
from robot.errors import InputError
from sst.cli.data import main
from sst.data import importing
from sst.data.demonstrations import prepare
from sst.data.episodes import open_episodes
from sst.data.reading import ReadSettings
from sst.data.stereo_video import open_recordings

PLACES = ["tissue_1/1_grasp/a", "tissue_1/2_cut_recovery/a", "tissue_2/1_grasp/a", "tissue_3/2_cut/a"]
MOTIONS = [known_motion(seed) for seed in range(len(PLACES))]


@pytest.fixture
def source(tmp_path):
    for place, motion in zip(PLACES, MOTIONS, strict=True):
        files.write_indexed(tmp_path / "source" / place, motion)
    return tmp_path / "source"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def command(source, out):
    return main, "import", source, "--out", out, "--workers", 1


def state(folder):
    return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in folder.rglob("*")}


def test_frames_stamps_and_labels_are_kept_and_the_source_is_untouched(source, out, run_json):
    before = state(source)
    result = run_json(main, "import", source, "--out", out, "--workers", 2)
    assert (result["imported"], result["steps"], result["failed"]) == (4, 4 * STEPS, [])
    episodes = open_episodes(out)
    assert [episode.source for episode in episodes] == [out / f"{place}.h5" for place in PLACES]
    for episode, motion in zip(episodes, MOTIONS, strict=True):
        assert_same_motion(episode, motion)
        assert list(episode.cameras["right"].frames) == motion.cameras["right"].frames
    assert episodes[0].info.start_ns == START_NS and episodes[1].info.task == "cut"
    assert episodes[1].info.labels == {"tissue": "1", "phase": "2_cut_recovery", "recovery": "true"}
    assert state(source) == before


def test_an_interrupted_import_leaves_whole_files_and_resumes(command, out, run_json, monkeypatch):
    write = importing.write_episode

    def interrupted(path, episode, attributes):
        write(path, episode, attributes)
        if episode.info.labels["tissue"] == "2":
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(importing, "write_episode", interrupted)
        run_json(*command)
    before = state(out / "tissue_1")
    assert len(list(out.rglob("*.h5*"))) == 2
    result = run_json(*command)
    assert (result["imported"], result["already_there"]) == (2, 2) and state(out / "tissue_1") == before


def test_other_settings_and_a_changed_source_are_refused_but_a_copy_is_not(
    command, source, out, run_json, refusal, capsys
):
    run_json(*command)
    before = state(out / "tissue_2")
    assert "another --lag-ms and --read.pose-frame" in refusal(*command, "--lag-ms", 5, "--read.pose-frame", "x")
    (source / PLACES[0] / "ee_csv.csv").touch()
    assert run_json(*command)["already_there"] == 4
    (source / PLACES[2] / "right_img_dir/frame000009_right.jpg").write_bytes(MOTIONS[0].cameras["left"].frames[0])
    with pytest.raises(SystemExit):
        run_json(*command)
    (failure,) = json.loads(capsys.readouterr().out)["failed"]
    assert failure["source"] == str(source / PLACES[2]) and "it has changed" in failure["message"]
    assert state(out / "tissue_2") == before


def test_bad_episodes_lose_no_other(command, source, out, run_json, capsys):
    image = source / PLACES[0] / "left_img_dir/frame000020_left.jpg"
    image.write_bytes(image.read_bytes()[:1500])
    shutil.rmtree(source / PLACES[2] / "right_img_dir")
    with pytest.raises(SystemExit) as exit_:
        run_json(*command)
    printed = capsys.readouterr()
    assert exit_.value.code == 2 and "left frame at step 20 is not an image" in printed.err
    assert [failure["kind"] for failure in json.loads(printed.out)["failed"]] == ["unreadable", "missing-eye"]
    assert sorted(out.rglob("*.h5*")) == [out / f"{PLACES[i]}.h5" for i in (1, 3)]


def test_a_refused_import_does_not_bind_the_folder(tmp_path, out, run_json, refusal):
    command = main, "import", files.write_act(tmp_path / "task", MOTIONS[0]), "--out", out
    assert "--read.measured" in refusal(*command)
    assert run_json(*command, *files.ACT_FLAGS)["imported"] == 1
    assert read_episode(out / "episode_0.hdf5.h5").info.pose_frame == "unknown"
    (named,) = open_episodes(out, settings=ReadSettings(pose_frame="ECM", arms=("PSM2",)))
    assert (named.info.pose_frame, list(named.arms)) == ("ECM", ["PSM2"])


def test_folders_that_are_not_its_own_are_left_alone(command, source, out, run_json, refusal):
    assert "inside the other" in refusal(main, "import", source, "--out", source / "imported")
    assert "--lag-ms must be" in refusal(*command, "--lag-ms", "nan")
    out.mkdir()
    (out / "thesis.tex").touch()
    assert "already holds something" in refusal(*command)
    (out / "thesis.tex").unlink()
    run_json(*command, "--select", "tissue=2")
    with FileLock(out / ".lock"):
        assert "Another import" in refusal(*command)


def test_rate_size_and_calibration(tmp_path, out, run_json, refusal):
    left = MOTIONS[0].rgb("left", 0)
    png = CameraTrack([cv2.imencode(".png", cv2.resize(left, (128, 72)))[1].tobytes()] * STEPS, MOTIONS[0].time)
    folder = files.write_indexed(tmp_path / "a", replace(MOTIONS[0], cameras={"left": png, "right": png}))
    (tmp_path / "rig.json").write_text(json.dumps(make_rig().to_json()))
    command = main, "import", folder, "--out", out, "--calibration", tmp_path / "rig.json", "--rate-hz", 10
    assert "would stretch" in refusal(*command, "--size", 64, 36)
    run_json(*command, "--size", 36, 64)
    (episode,) = open_episodes(out)
    assert episode.info.calibration.size == episode.rgb("right", 7).shape[:2] == (36, 64)
    assert episode.cameras["left"].frames[0].startswith(b"\xff\xd8") and episode.info.rate_hz == 10
    assert episode.arms["PSM1"].setpoint_pose == pytest.approx(MOTIONS[0].arms["PSM1"].setpoint_pose[::3], abs=1e-7)


@pytest.mark.parametrize(
    ("lag_ms", "frames", "rows"), [(100, slice(3, None), slice(-3)), (-100, slice(-3), slice(3, None))]
)
def test_a_lag_pairs_each_frame_with_the_motion_that_it_shows(command, out, run_json, lag_ms, frames, rows):
    run_json(*command, "--lag-ms", lag_ms, "--select", "tissue=2")
    (episode,) = open_episodes(out)
    assert list(episode.cameras["left"].frames) == MOTIONS[2].cameras["left"].frames[frames]
    assert episode.arms["PSM1"].measured_pose == pytest.approx(MOTIONS[2].arms["PSM1"].measured_pose[rows], abs=1e-7)
    assert "leaves out 3 steps" in episode.info.notices[-1].message


def test_a_lag_does_not_delete_a_cut(tmp_path, out, run_json):
    columns = {name: values + values[-1:] * 10 for name, values in files.jhu_columns(MOTIONS[0]).items()}
    columns["psm1_jaw_sp"][-1] = -0.349
    run_json(main, "import", files.write_indexed(tmp_path / "a", MOTIONS[0], columns), "--out", out, "--lag-ms", 100)
    assert open_episodes(out)[0].arms["PSM1"].setpoint_jaw[-1] == pytest.approx(-0.349)


@pytest.mark.parametrize(
    ("words", "chosen"),
    [
        (["tissue=1,3"], [0, 1, 3]),
        (["Phase=2_*", "recovery=false"], [3]),
        (["tissue!=1", "task=grasp"], [2]),
        (["tissue=1,4"], "no episode's tissue is 4. Found: 1, 2, 3"),
        (["tisue=1"], "Found: phase, recovery, task, tissue"),
        (["tissue=1", "tissue=2"], "no episode meets all"),
        (["tissue"], "not understood"),
    ],
)
def test_labels_select(source, words, chosen):
    if isinstance(chosen, str):
        with pytest.raises(InputError, match=chosen):
            open_episodes(source, select=words)
    else:
        assert [x.source for x in open_recordings([source], 1, select=words)] == [source / PLACES[i] for i in chosen]


def test_labels_split(source):
    episodes = open_episodes(source)

    def tissues(words, seed=0):
        demos = prepare(episodes, None, seed, words)
        return [sorted(x.info.labels["tissue"] for x in side) for side in (demos.training, demos.validation)]

    assert tissues(["tissue=2,3"]) == [["1", "1"], ["2", "3"]]
    assert {tuple(tissues(["tissue"], seed)[1]) for seed in range(12)} == {("1", "1"), ("2",), ("3",)}
    with pytest.raises(InputError, match="leaves no episode to train on"):
        tissues(["tissue=*"])
    assert [len(side) for side in tissues([])] == [3, 1]
