import json
from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lerobot_files import IMAGES, write_lerobot
from motion import SIZE, assert_same_motion, known_motion
from recordings import make_episode

from robot.camera import StereoCalibration
from robot.episode import CameraTrack, Hold
from robot.episode_file import write_episode
from robot.episode_notices import BLOCKING
from robot.images import encode_jpeg
from robot.observation import Commander
from sst.cli.data import main
from sst.data import export_statistics, export_tables
from sst.data.episodes import open_episodes
from sst.data.export_statistics import Statistics
from sst.data.reading import ReadSettings

SHORT = known_motion(steps=6)


def store(folder, *episodes):
    folder.mkdir()
    for index, episode in enumerate(episodes):
        write_episode(folder / f"{index}.h5", episode)
    return folder


def described(episode, **info):
    return replace(episode, info=replace(episode.info, **info))


def with_wrist(episode, size=(33, 47)):
    frames = [encode_jpeg(episode.rgb("right", step)[: size[0], : size[1]]) for step in range(len(episode))]
    return replace(episode, cameras={**episode.cameras, "wrist_psm1": CameraTrack(frames, episode.time)})


@pytest.fixture
def export(tmp_path, run_json):
    return lambda source, *flags: run_json(main, "export", source, "--out", tmp_path / "out", "--workers", 1, *flags)


@pytest.fixture
def refused(tmp_path, refusal):
    def run(source, *flags):
        before = sorted(tmp_path.rglob("*"))
        message = refusal(main, "export", source, "--out", tmp_path / "out", "--workers", 1, *flags)
        assert sorted(tmp_path.rglob("*")) == before
        return message

    return run


def test_our_reader_gets_everything_back(tmp_path, export):
    first = described(
        with_wrist(known_motion()),
        pose_frame="PSM1_base",
        calibration=StereoCalibration.rectified(SIZE, 90, 0.005),
        success=False,
        labels={"tissue": "3", "recovery": "true"},
    )
    first.arms["PSM2"].commander[5:9] = Commander.POLICY
    first = replace(first, endoscope_pose=first.arms["PSM1"].measured_pose, holds=(Hold(0.2, "pedal"),))
    second = described(with_wrist(known_motion(1, 9)), pose_frame="PSM1_base", task='nœud, "two"', has_setpoints=False)
    second = replace(second, arms={name: replace(arm, joints=None) for name, arm in second.arms.items()})
    result = export(store(tmp_path / "in", first, second))
    assert (result["episodes"], result["frames"], result["fps"], result["failures"]) == (2, 33, 30, [0])
    assert result["cameras"] == [IMAGES + name for name in ("endoscope.left", "endoscope.right", "wrist.right")]

    meant_for_others = ReadSettings(quaternion="wxyz", length_unit="mm")
    back = open_episodes(tmp_path / "out", settings=meant_for_others)
    for got, want in zip(back, (first, second), strict=True):
        assert_same_motion(got, want)
        assert replace(got.info, calibration=None) == replace(want.info, calibration=None) and got.holds == want.holds
        assert (got.arms["PSM2"].commander == want.arms["PSM2"].commander).all()
        assert np.abs(got.rgb("wrist_psm1", 7).astype(int) - want.rgb("wrist_psm1", 7)).mean() < 5
    assert back[0].info.calibration.to_json() == first.info.calibration.to_json()
    np.testing.assert_allclose(back[0].endoscope_pose, first.endoscope_pose, atol=1e-6)
    np.testing.assert_allclose(back[0].arms["PSM1"].joints, first.arms["PSM1"].joints, atol=1e-6)
    assert back[1].info.calibration is back[1].endoscope_pose is back[1].arms["PSM1"].joints is None


def test_the_motion_outlives_a_tool_that_drops_our_column(tmp_path, export):
    export(store(tmp_path / "in", SHORT))
    table = tmp_path / "out/meta/episodes/chunk-000/file-000.parquet"
    pq.write_table(pq.read_table(table).drop_columns("sst/episode"), table)
    (episode,) = open_episodes(tmp_path / "out")
    assert_same_motion(episode, SHORT)
    assert {notice.kind for notice in episode.info.notices} == {"no-pose-frame", "label-left-out"}


def test_another_layout_in_parallel_at_another_rate(tmp_path, export):
    motions = [described(known_motion(seed, 9), task=task) for seed, task in enumerate("aba")]
    export(write_lerobot(tmp_path / "in", motions), "--fps", 15, "--workers", 2, "--select", "task=a")
    for got, want in zip(open_episodes(tmp_path / "out"), motions[::2], strict=True):
        np.testing.assert_allclose(got.time, np.arange(5) / 15)
        np.testing.assert_allclose(got.arms["PSM1"].setpoint_pose, want.arms["PSM1"].setpoint_pose[::2], atol=1e-6)
        assert np.abs(got.rgb("left", 4).astype(int) - want.rgb("left", 8)).mean() < 10


def test_many_episodes_spread_over_files_and_chunks(tmp_path, export, monkeypatch):
    monkeypatch.setattr(export_tables, "_CHUNK", 2)
    monkeypatch.setattr(export_tables, "_LISTED", 2)
    motions = [known_motion(seed, 3 + seed, ["PSM3"]) for seed in range(5)]
    export(store(tmp_path / "in", *motions))
    for got, want in zip(open_episodes(tmp_path / "out"), motions, strict=True):
        assert_same_motion(got, want)
    states = np.array(pq.read_table(tmp_path / "out/data")["observation.state"].to_pylist())
    statistics = json.loads((tmp_path / "out/meta/stats.json").read_text())
    np.testing.assert_allclose(statistics["observation.state"]["std"], states.std(0), atol=1e-9)
    np.testing.assert_allclose(statistics["observation.state"]["q90"], np.percentile(states, 90, 0), atol=1e-9)
    colours = np.concatenate([x.rgb("left", step).reshape(-1, 3) for x in motions for step in range(len(x))]) / 255
    np.testing.assert_allclose(statistics[f"{IMAGES}endoscope.left"]["mean"], colours.mean(0)[:, None, None], atol=0.01)


def test_quaternions_never_jump_in_sign_and_cameras_are_optional(tmp_path, export):
    export(store(tmp_path / "in", make_episode(np.arange(80) / 10)), "--cameras")
    actions = np.array(pq.read_table(tmp_path / "out/data")["action"].to_pylist())
    assert actions[:, 6].min() < -0.5 and np.abs(np.diff(actions[:, 3:7], axis=0)).max() < 0.1
    assert not open_episodes(tmp_path / "out", tolerate=BLOCKING)[0].cameras


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (known_motion(steps=6, arms=["PSM1"]), "has the arms PSM1, but"),
        (described(SHORT, pose_frame="world"), "frame world"),
        (with_wrist(SHORT), "--cameras"),
    ],
)
def test_unlike_episodes_are_refused(tmp_path, refused, other, cause):
    message = refused(store(tmp_path / "in", SHORT, other))
    assert cause in message and "1.h5" in message


@pytest.mark.parametrize(
    ("frame", "cause"), [(b"damaged", "not an image"), (encode_jpeg(np.zeros((8, 8, 3), "u1")), "8x8")]
)
def test_a_late_failure_leaves_nothing(tmp_path, refused, frame, cause):
    left = CameraTrack([*SHORT.cameras["left"].frames[:-1], frame], SHORT.time)
    assert cause in refused(store(tmp_path / "in", SHORT, replace(SHORT, cameras={**SHORT.cameras, "left": left})))


def test_earlier_results_and_the_source_are_safe(tmp_path, export, refused):
    source = store(tmp_path / "in", SHORT)
    assert "is inside" in refused(tmp_path)
    assert "no episode's task is knot" in refused(source, "--select", "task=knot")
    assert "--fps" in refused(source, "--fps", 0)
    (tmp_path / "out").mkdir()
    export(source)
    assert "already holds something" in refused(source)


@given(st.lists(st.integers(1, 3000), min_size=1, max_size=8))
def test_statistics_are_those_of_all_the_rows_however_few_are_kept(sizes):
    random = np.random.default_rng(sizes)
    parts = [random.normal(index, 1, (size, 2)) for index, size in enumerate(sizes)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(export_statistics, "_MOST_KEPT", 2000)
        total = Statistics(parts[0])
        for part in parts[1:]:
            total.add(Statistics(part))
    rows, found = np.concatenate(parts), total.described(sum(sizes), False)
    for name in ("min", "max", "mean", "std"):
        np.testing.assert_allclose(found[name], getattr(rows, name)(0), atol=1e-9)
    assert np.abs((rows <= found["q50"]).mean(0) - 0.5).max() < 0.06 + 1 / len(rows)
