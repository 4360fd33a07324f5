"""The traps of JHU's stamped and video recordings, JIGSAWS and ACT, and of the parts that all readers share."""

import shutil
from pathlib import Path

import h5py
import layout_files as files
import numpy as np
import pytest
import tyro
from motion import START_NS, STEPS, assert_same_motion, known_motion, stamps_ns
from scipy.spatial.transform import Rotation

from robot.episode_notices import RecordingError
from robot.observation import Commander
from sst.data.episodes import open_episodes, scan_episodes
from sst.data.layouts.assembly import About
from sst.data.layouts.streams import ArmStreams, Stream, episode_from_streams
from sst.data.layouts.vectors import arms_from_vectors
from sst.data.reading import ReadSettings

MOTION = known_motion()


def settings(*flags):
    return tyro.cli(ReadSettings, args=[flag.replace("--read.", "--") for flag in flags])


def scan(path, *flags):
    (found,) = scan_episodes(path, settings(*flags))
    return found


def kinds(episode):
    return {notice.kind for notice in episode.info.notices}


def test_stamped_images_pair_by_time_when_counts_differ(tmp_path):
    files.write_stamped(tmp_path, MOTION)
    sorted((tmp_path / "left_img_dir").iterdir())[5].unlink()
    for path in sorted((tmp_path / "right_img_dir").iterdir())[12:16]:
        path.unlink()
    (tmp_path / "endo_psm1").mkdir()
    (tmp_path / "endo_psm1" / f"{START_NS}_psm1.jpg").write_bytes(MOTION.cameras["left"].frames[0])
    episode = scan(tmp_path)
    assert episode.info.start_ns == START_NS and len(episode) == STEPS - 1
    assert episode.cameras["right"].frames[5] == MOTION.cameras["right"].frames[6]
    assert list(episode.cameras) == ["left", "right"] and kinds(episode) == {"gap", "camera-left-out"}
    assert np.flatnonzero(episode.arms["PSM1"].commander == Commander.HOLD).tolist() == [11, 12, 13, 14, 15, 16]


@pytest.mark.parametrize("make_columns", [files.jhu_columns, files.row_per_image_columns])
def test_stamped_recordings_keep_their_cutting_rows(tmp_path, make_columns):
    columns = {name: values + values[-1:] * 10 for name, values in make_columns(MOTION).items()}
    columns["psm1_jaw_sp"][-10:] = np.linspace(0.5, -0.349, 10)
    episode = scan(files.write_stamped(tmp_path, MOTION, columns))
    assert episode.time == pytest.approx(np.arange(STEPS + 10) / 30, abs=1e-6)
    assert episode.arms["PSM1"].setpoint_jaw[-10:] == pytest.approx(columns["psm1_jaw_sp"][-10:])
    assert episode.cameras["left"].frames[-1] == MOTION.cameras["left"].frames[-1]
    assert kinds(episode) == {"rows-without-images"}


def test_stamps_that_a_spreadsheet_rounded_are_refused_in_a_stamped_recording(tmp_path):
    columns = files.jhu_columns(MOTION) | {"timestamp": ["1.7E+18"] * STEPS}
    assert scan(files.write_stamped(tmp_path, MOTION, columns)).kind == "stamps"


def test_long_videos_pair_with_the_next_table_and_name_wrists_by_arm(tmp_path):
    folder = tmp_path / "tissue_2" / "3_knot_recovery"
    files.write_long_video(folder, MOTION)
    files.write_long_video(folder, known_motion(1), "20240101-130000-000000", "20240101-130100-000000")
    files.write_video(folder / "wrist_right_20240101-120000-000000.mp4", MOTION, "left")
    files.write_video(folder / "endoscope_left_20240101-110000-000000.mp4", MOTION, "left")
    orphan, first, second = scan_episodes(tmp_path)
    assert orphan.kind == "unpaired" and "110000" in orphan.message
    assert_same_motion(first)
    assert_same_motion(second, known_motion(1))
    assert list(first.cameras) == ["left", "right", "wrist_psm1"]
    assert first.info.labels == {"tissue": "2", "phase": "3_knot_recovery", "recovery": "true"}


def test_psm3_alone_with_its_needle_points(tmp_path):
    motion = known_motion(arms=("PSM3",))
    (files.write_indexed(tmp_path, motion) / "clicked_point.csv").write_text("x,y\n40,21\n55.5,30\n")
    assert_same_motion(episode := scan(tmp_path), motion)
    assert (episode.info.labels["entry_px"], episode.info.labels["exit_px"], kinds(episode)) == (
        "40 21",
        "55.5 30",
        set(),
    )


def test_a_missing_jaw_is_reported_never_zero_and_never_opened(tmp_path):
    columns = {name: values for name, values in files.jhu_columns(MOTION).items() if "psm2_jaw" not in name}
    episode = scan(files.write_indexed(tmp_path, MOTION, columns))
    assert kinds(episode) == {"no-jaw"} and np.isnan(episode.arms["PSM2"].setpoint_jaw).all()
    with pytest.raises(RecordingError, match="no jaw angle for PSM2"):
        open_episodes(tmp_path)
    assert list(open_episodes(tmp_path, settings=settings("--read.arms", "psm1"))[0].arms) == ["PSM1"]


def test_other_units_are_a_finding_until_they_are_named(tmp_path):
    scales = {"position": 1000, "jaw": 180 / np.pi}
    columns = {
        name: np.multiply(values, next((scale for part, scale in scales.items() if part in name), 1))
        for name, values in files.jhu_columns(MOTION).items()
    }
    files.write_indexed(tmp_path, MOTION, columns)
    assert scan(tmp_path).kind == scan(tmp_path, "--read.length-unit", "mm").kind == "units"
    assert_same_motion(scan(tmp_path, "--read.length-unit", "mm", "--read.angle-unit", "deg"))


def test_jigsaws_asks_for_units_and_keeps_its_labels(tmp_path):
    files.write_jigsaws(tmp_path, MOTION)
    assert "--read.length-unit m or mm; --read.angle-unit" in scan(tmp_path).message
    episode = scan(tmp_path, *files.UNITS)
    assert list(episode.arms) == ["SLAVE_LEFT", "SLAVE_RIGHT"] and episode.info.task == "knot_tying"
    labels = {"subject": "B", "trial": "001", "skill": "N", "score": "13", "gestures": "G12:2-9 G13:10-20"}
    assert episode.info.labels == labels
    assert kinds(episode) == {"trimmed", "no-setpoints", "no-pose-frame"}
    trial = next(tmp_path.glob("kinematics/*/*.txt"))
    trial.write_text(trial.read_text().replace(".", ","), encoding="utf-8-sig", newline="\r\n")
    assert_same_motion(scan(tmp_path, *files.JIGSAWS_FLAGS), setpoints=False)
    shutil.rmtree(tmp_path / "video")
    assert "no-images" in kinds(scan(tmp_path, *files.UNITS))
    trial.write_bytes(trial.read_bytes()[:-100])
    assert "line 24: 69 numbers, not 76" in scan(tmp_path, *files.UNITS).message


def test_act_files_ask_for_what_they_leave_open(tmp_path):
    path = files.write_act(tmp_path, MOTION, compress=True)
    assert "observations/qpos (16)" in scan(path).message
    for flag in ("--read.quaternion", "--read.rate-hz", "--read.length-unit"):
        at = files.ACT_FLAGS.index(flag)
        found = scan(path, *files.ACT_FLAGS[:at], *files.ACT_FLAGS[at + 2 :])
        assert found.kind == "needs-setting" and flag in found.message
    with h5py.File(path, "r+") as file:
        del file.attrs["sim"]
        file.move("observations/images/left", "observations/images/a")
        file.move("observations/images/right", "observations/images/b")
    assert "--read.cameras left=NAME right=NAME, from: a, b" in scan(path, *files.ACT_FLAGS).message
    flags = [*files.ACT_FLAGS, "--read.cameras", "left=a", "right=b"]
    assert "--read.action-timing" in scan(path, *flags).message
    episode = scan(path, *flags, "--read.action-timing", "in-force", "--read.channels", "bgr")
    assert episode.arms["PSM1"].setpoint_jaw[:-1] == pytest.approx(MOTION.arms["PSM1"].setpoint_jaw[1:], abs=1e-6)
    assert np.abs(episode.rgb("left", 3)[..., ::-1].astype(int) - MOTION.rgb("left", 3)).mean() < 5


def test_aloha_joints_and_foreign_hdf5_files_are_named(tmp_path):
    with h5py.File(tmp_path / "a.hdf5", "w") as file:
        file["observations/qpos"] = file["action"] = np.zeros((5, 14), "f4")
    h5py.File(tmp_path / "b.hdf5", "w").close()
    (tmp_path / "c.hdf5").write_text("cut short")
    joints, *others = scan_episodes(tmp_path)
    assert joints.kind == "no-arms" and "joint angles" in joints.message
    assert ["not an ACT-style episode" in found.message for found in others] == [True, True]


@pytest.mark.parametrize(
    ("columns", "flags", "written"),
    [
        ("3-6", ["--read.quaternion", "wxyz"], lambda turns: np.roll(turns.as_quat(), 1, axis=1)),
        ("3-5", ["--read.euler", "ZYX"], lambda turns: turns.as_euler("ZYX", degrees=True)),
        ("3-11", [], lambda turns: turns.as_matrix().reshape(-1, 9)),
    ],
)
def test_vectors_in_any_notation_give_the_same_pose(columns, flags, written):
    arm = MOTION.arms["PSM1"]
    pose = np.hstack([1000 * arm.measured_pose[:, :3, 3], written(Rotation.from_matrix(arm.measured_pose[:, :3, :3]))])
    vectors = {"pose": pose, "jaw": np.degrees(arm.measured_jaw)}
    flags = [*flags, "--read.length-unit", "mm", "--read.angle-unit", "deg", "--read.measured"]
    found = arms_from_vectors(Path("a"), vectors, settings(*flags, f"PSM1=pose:0-2,{columns},jaw:0"))["PSM1"]
    assert found.measured_pose == pytest.approx(arm.measured_pose) and found.measured_jaw == pytest.approx(
        arm.measured_jaw
    )
    for wrong in ("PSM1", "PSM1=0-2,3-6", "PSM1=pose:0-2,3-7", f"PSM1=pose:0-2,{columns},40", "PSM1=other:0-2,3-5"):
        with pytest.raises(RecordingError, match=r"not understood|has no column"):
            arms_from_vectors(Path("a"), vectors, settings(*flags, wrong))


def test_streams_are_put_in_order_and_say_so():
    arm, stamps = MOTION.arms["PSM1"], stamps_ns(MOTION)

    def assemble(order, stamps_of_poses):
        arms = {"PSM1": ArmStreams(Stream("cp", stamps_of_poses, arm.measured_pose[order]))}
        return episode_from_streams(About(Path("a"), pose_frame="ECM"), ReadSettings(), arms, {})

    order = np.array([0, 0, 2, 1, 3, 3, *range(4, STEPS)])
    episode = assemble(order, stamps[order] * (np.arange(len(order)) > 0))
    assert episode.arms["PSM1"].measured_pose == pytest.approx(arm.measured_pose)
    assert kinds(episode) == {
        "invalid-samples",
        "stamps-step-back",
        "stamps-repeat",
        "no-jaw",
        "no-images",
        "no-setpoints",
    }
    with pytest.raises(RecordingError, match="clock is reset"):
        assemble(np.arange(STEPS), np.roll(stamps, 5))
