import json
import shutil

import numpy as np
import pytest
from jhu_folder import (
    POSE,
    START_NS,
    build_jhu_folder,
    build_made_up_jhu_folder,
    made_up_columns,
    made_up_frames,
    write_episode,
)
from stereo_rig import make_rig

from robot.episode_file import EpisodeWriter
from robot.errors import InputError
from robot.frames import displacement, pose_from_xyz_xyzw
from sst.data.episodes import open_episodes

ROWS = 40
FRAMES = made_up_frames(ROWS)


@pytest.fixture
def columns():
    return made_up_columns(ROWS)


def read(folder, columns, frames=FRAMES):
    (episode,) = open_episodes(write_episode(folder, columns, frames))
    return episode


def test_columns_are_read_by_name_and_frames_by_row(tmp_path, columns):
    episode = read(tmp_path, dict(reversed(columns.items())))
    assert (episode.info.start_ns, episode.info.rate_hz, episode.info.pose_frame) == (START_NS, 30, "ECM")
    assert episode.info.has_setpoints
    assert episode.time[1] == pytest.approx(0.033333333, abs=1e-12)
    assert list(episode.arms) == ["PSM1", "PSM2"] and list(episode.cameras) == ["left", "right"]
    arm = episode.arms["PSM2"]
    for name, poses in (("pose", arm.measured_pose), ("sp", arm.setpoint_pose)):
        assert poses == pytest.approx(pose_from_xyz_xyzw(np.transpose([columns[f"psm2_{name}.{c}"] for c in POSE])))
    assert arm.setpoint_jaw.tolist() == columns["psm2_jaw_sp"] and arm.joints[:, 2].tolist() == columns["psm2_js[2]"]
    assert list(episode.cameras["right"].frames) == [right for _, right in FRAMES]


@pytest.mark.parametrize(
    ("path", "task", "labels"),
    [
        ("fresh", "unknown", {"recovery": "false"}),
        ("tissue_4/a_recovery", "unknown", {"tissue": "4", "recovery": "true"}),
        ("2_throw/a", "throw", {"phase": "2_throw", "recovery": "false"}),
        (
            "tissue_4/2_a_b_recovery/Corrections/a",
            "a_b",
            {"tissue": "4", "phase": "2_a_b_recovery", "recovery": "true"},
        ),
    ],
)
def test_folder_names_become_labels(tmp_path, columns, path, task, labels):
    info = read(tmp_path / path, columns).info
    assert (info.task, info.labels) == (task, labels)


def test_absent_setpoints_and_arms_are_said(tmp_path, columns, capsys):
    columns = {
        name: [0.0] * ROWS if "psm1" in name else values for name, values in columns.items() if "_sp" not in name
    }
    episode = read(tmp_path, columns)
    assert not episode.info.has_setpoints and list(episode.arms) == ["PSM2"]
    assert np.array_equal(episode.arms["PSM2"].setpoint_pose, episode.arms["PSM2"].measured_pose)
    assert "Leaving out PSM1" in capsys.readouterr().err


def test_a_stale_wrist_camera_is_left_out_aloud(tmp_path, columns, capsys):
    write_episode(tmp_path, columns, FRAMES)
    for arm, count in (("psm1", ROWS), ("psm2", 1)):
        for i in range(count):
            (tmp_path / f"endo_{arm}" / f"frame{i:06d}_{arm}.jpg").write_bytes(FRAMES[i][0])
    assert list(open_episodes(tmp_path)[0].cameras) == ["left", "right", "wrist_psm1"]
    assert "wrist_psm2 has 1 images" in capsys.readouterr().err


def test_repeated_and_back_stepping_stamps_keep_their_rows(tmp_path, columns):
    stamps = columns["timestamp"]
    stamps[1], stamps[10], stamps[-1] = stamps[0], stamps[9] - 5_000_000, stamps[-2]
    assert read(tmp_path, columns).time == pytest.approx(np.arange(ROWS) / 30, abs=1e-6)


def test_cutting_rows_without_images_are_kept(tmp_path, columns):
    columns = {name: values + values[-1:] * 10 for name, values in columns.items()}
    columns["psm1_jaw_sp"][-1] = -0.349
    episode = read(tmp_path, columns)
    assert episode.time == pytest.approx(np.arange(ROWS + 10) / 30, abs=1e-6)
    assert episode.arms["PSM1"].setpoint_jaw[-1] == -0.349
    assert episode.cameras["left"].frames[ROWS + 9] == FRAMES[-1][0]


def test_a_table_saved_by_a_spreadsheet_reads_the_same(tmp_path, columns):
    expected = read(tmp_path / "plain", columns)
    columns["timestamp"] = [f"{stamp:.14E}" for stamp in columns["timestamp"]]
    saved = {f" {name.upper()}": [str(v).replace(".", ",") for v in values] for name, values in columns.items()}
    table = write_episode(tmp_path / "saved", saved, FRAMES, delimiter=";") / "ee_csv.csv"
    table.write_text("Trial 3;;\n\n" + table.read_text().replace("\n", "\n;;;\n", 3), encoding="utf-8-sig")
    (episode,) = open_episodes(table.parent)
    assert episode.time == pytest.approx(expected.time, abs=2e-5)
    assert np.array_equal(episode.arms["PSM1"].setpoint_pose, expected.arms["PSM1"].setpoint_pose)


@pytest.mark.parametrize(
    ("prefix", "rows", "value", "message"),
    [
        ("psm1_pose.position.y", [5], "nan", "line 7: psm1_pose.position.y is 'nan'"),
        ("psm2_sp.orientation.w", [5], "", "line 7: psm2_sp.orientation.w is ''"),
        ("psm2_pose.orientation", [3], 0, "line 5: psm2_pose.orientation is not a unit quaternion"),
        ("psm1_pose.position.z", range(ROWS), 80.0, "line 2: .* not millimetres"),
        ("psm1_jaw", [0], 45, "line 2: .* not degrees"),
        ("timestamp", range(ROWS), "1.7E+18", "line 2: .* spreadsheet"),
        ("timestamp", [20], 0, "line 22: the timestamp steps back"),
        ("timestamp", [0], 0, "line 3: the timestamp leaps"),
    ],
)
def test_bad_values_are_refused_by_line(tmp_path, columns, prefix, rows, value, message):
    for name in (name for name in columns if name.startswith(prefix)):
        for row in rows:
            columns[name][row] = value
    with pytest.raises(InputError, match=f"ee_csv.csv, {message}"):
        read(tmp_path, columns)


def cut_table(folder, end):
    (folder / "ee_csv.csv").write_text((folder / "ee_csv.csv").read_text()[:end])


def rename_column(folder, old, new):
    (folder / "ee_csv.csv").write_text((folder / "ee_csv.csv").read_text().replace(old, new, 1))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda f: (f / "left_img_dir/frame000007_left.jpg").unlink(), "frame 7 is missing"),
        (lambda f: [p.unlink() for p in f.glob("*/frame000039_*")], "40 rows, for 39 left and 39 right"),
        (lambda f: shutil.rmtree(f / "right_img_dir"), "no images from the right eye"),
        (lambda f: (f / "ee_csv.csv").unlink(), "has no ee_csv.csv"),
        (lambda f: cut_table(f, -300), "line 41: .* cut short"),
        (lambda f: cut_table(f, 0), "no header"),
        (lambda f: rename_column(f, "psm1_pose.position.z", "other"), "no column 'psm1_pose.position.z'"),
        (lambda f: rename_column(f, "suj1_pose.position.x", "camera_source"), "line 2: camera_source must be one of"),
        (lambda f: (f / f"left_img_dir/frame{START_NS}_left.jpg").touch(), "some by their time stamp"),
    ],
)
def test_damaged_episodes_are_refused(tmp_path, columns, damage, message):
    damage(write_episode(tmp_path, columns, FRAMES))
    with pytest.raises(InputError, match=message):
        open_episodes(tmp_path)


def test_layouts_mix_at_any_depth_and_take_a_calibration(tmp_path, capsys):
    data = build_made_up_jhu_folder(tmp_path / "data", episodes=2, seconds=0.3)
    build_made_up_jhu_folder(data / ".trash", episodes=1, seconds=0.3)
    (data / "z_link").symlink_to(data / "tissue_1")
    first = open_episodes(data)[0]
    with EpisodeWriter(data / "a.h5", first.info) as writer:
        for step in range(len(first)):
            writer.add(first.observation(step))
    (data / "b.h5.partial").touch()
    (tmp_path / "rig.json").write_text(json.dumps(make_rig().to_json()))
    episodes = open_episodes(data, [tmp_path / "rig.json"])
    assert [e.source.name for e in episodes] == ["a.h5", "20240101-120000-000000", "20240101-120001-000000"]
    assert {e.info.calibration.size for e in episodes} == {(72, 128)}
    assert "b.h5.partial" in capsys.readouterr().err
    assert len(open_episodes(data / "a.h5")) == 1


def test_missing_and_empty_folders_are_refused(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        open_episodes(tmp_path / "absent")
    with pytest.raises(InputError, match="holds no episodes"):
        open_episodes(tmp_path)


def test_real_poses_are_smooth_across_their_sign_flips(tmp_path, samples):
    episodes = open_episodes(build_jhu_folder(tmp_path, samples))
    assert len(episodes) == 3 and episodes[0].rgb("left", 0).shape == (480, 640, 3)
    flips = 0
    for episode in episodes:
        quaternions = np.loadtxt(episode.source / "ee_csv.csv", delimiter=",", skiprows=1, usecols=range(4, 8))
        flips += ((quaternions[1:] * quaternions[:-1]).sum(axis=1) < 0).sum()
        poses = episode.arms["PSM2"].measured_pose
        assert np.abs(displacement(poses[:-1], poses[1:])[1]).max() < 0.3
        assert episode.info.rate_hz == 30
    assert flips > 0
