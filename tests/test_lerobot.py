import json
import shlex
from dataclasses import replace
from functools import partial

import lerobot_files as sites
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from lerobot_files import IMAGES, SI, write_lerobot, write_video
from motion import START_NS, assert_same_motion, known_motion

from robot.episode_notices import BLOCKING, RecordingError
from robot.errors import InputError
from sst.cli.data import main
from sst.data.episodes import Refused, open_episodes, scan_episodes
from sst.data.reading import ReadSettings

MOTIONS = [known_motion(), known_motion(1, steps=17)]
SHORT = known_motion(steps=6)
VERSIONS = ["v2.1", "v3.0"]
METRES = ReadSettings(length_unit="m", angle_unit="rad")


@pytest.fixture
def imported(tmp_path, run_json):
    def run(source, *flags):
        run_json(main, "import", source, "--out", tmp_path / "out", "--workers", 1, *flags)
        return open_episodes(tmp_path / "out")

    return run


@pytest.fixture
def refused(tmp_path, refusal):
    return lambda source, *flags: refusal(main, "import", source, "--out", tmp_path / "out", "--workers", 1, *flags)


def example_in(message):
    return [word for line in message.splitlines() if line.startswith("  --read") for word in shlex.split(line)]


def kinds_of(episode):
    return {notice.kind for notice in episode.info.notices}


def renamed(state, action, streams=None):
    """JHU's numbers under other names."""

    def site(episode):
        features, cameras = sites.jhu(episode)
        names = {"observation.state": state, "action": action}
        return {key: (values, names[key]) for key, (values, _) in features.items()}, streams or cameras

    return site


def short_names(quaternion=("qx", "qy", "qz", "qw")):
    return [f"{arm}_{part}" for arm in ("PSM1", "PSM2") for part in ("x", "y", "z", *quaternion, "jaw")]


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize(
    ("site", "flags", "setpoints"),
    [
        (sites.jhu, [], True),
        (sites.obuda, [], True),
        (sites.stanford, ["--read.length-unit", "m", "--read.euler", "xyz"], True),
        (sites.berkeley, SI, False),
        (sites.lscr, SI, False),
    ],
)
def test_open_h_layouts_import_to_the_same_motion(tmp_path, imported, version, site, flags, setpoints):
    episodes = imported(write_lerobot(tmp_path / "set", MOTIONS, version, site), *flags)
    for episode, motion in zip(episodes, MOTIONS, strict=True):
        assert_same_motion(episode, motion, setpoints)
        assert (episode.info.task, episode.info.rate_hz, episode.info.has_setpoints) == ("needle_pickup", 30, setpoints)


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("size", [28, 62])
def test_ucsd_asks_which_arm_is_which_and_its_deltas_are_not_setpoints(tmp_path, imported, refused, version, size):
    source = write_lerobot(tmp_path / "set", MOTIONS[:1], version, partial(sites.ucsd, size=size))
    message = refused(source)
    assert "the retracting and the cutting arm" in message and "--read.length-unit" in message
    assert "--read.quaternion" not in message
    deltas = ["--read.setpoint", "PSM1=action:0-2,3-6,7"]
    assert "deltas" in refused(source, *example_in(message), *SI, *deltas)
    (episode,) = imported(source, *example_in(message), *SI)
    assert_same_motion(episode, setpoints=False)
    assert not episode.info.has_setpoints


@pytest.mark.parametrize("version", VERSIONS)
def test_hamlyn_is_scalar_first_and_has_no_stereo_pair(tmp_path, imported, refused, version):
    source = write_lerobot(tmp_path / "set", MOTIONS[:1], version, sites.hamlyn)
    message = refused(source)
    assert "no stereo pair" in message and "the left and the right arm" in message
    assert "no images from the right eye" in refused(source, *example_in(message), *SI)
    cameras = ["--read.cameras", f"left={IMAGES}color", "right=depth"]  # The writer keeps the right eye there.
    assert_same_motion(*imported(source, *example_in(message), *SI, *cameras))


@pytest.mark.parametrize("version", VERSIONS)
def test_turin_leaves_its_quaternions_open_and_has_no_jaw(tmp_path, refused, version):
    source = write_lerobot(tmp_path / "set", MOTIONS[:1], version, sites.turin)
    assert "--read.quaternion" in refused(source)
    assert "no jaw angle for PSM1" in refused(source, "--read.quaternion", "xyzw", *SI)
    (episode,) = open_episodes(source, settings=replace(METRES, quaternion="xyzw"), tolerate=BLOCKING)
    jawless = {name: replace(arm, measured_jaw=arm.measured_jaw * np.nan) for name, arm in MOTIONS[0].arms.items()}
    assert_same_motion(episode, replace(MOTIONS[0], arms=jawless), setpoints=False)


def test_stanford_asks_for_the_axes_of_its_euler_angles(tmp_path, refused):
    assert "--read.euler" in refused(write_lerobot(tmp_path / "set", [SHORT], site=sites.stanford))


def test_without_names_nothing_is_guessed_and_the_example_works(tmp_path, imported, refused):
    source = write_lerobot(tmp_path / "set", [SHORT], site=renamed(None, None, {"a_left": "left", "a_right": "right"}))
    example = example_in(refused(source))
    assert example[-3:] == ["--read.cameras", "left=a_left", "right=a_right"]
    assert "--read.quaternion" in refused(source, *example, *SI)
    assert_same_motion(*imported(source, *example, *SI, "--read.quaternion", "xyzw"), SHORT)


def test_names_settle_the_order_but_not_whether_actions_are_absolute(tmp_path, imported, refused):
    source = write_lerobot(tmp_path / "set", [SHORT], site=renamed({"motors": short_names()}, short_names()))
    message = refused(source)
    assert "whether its actions are absolute" in message and "--read.quaternion" not in message
    assert_same_motion(*imported(source, *example_in(message), *SI), SHORT)


def test_scalar_first_names_and_millimetres(tmp_path, imported):
    def site(episode):
        state = sites.both(episode, "measured", "wxyz") * np.tile([1000] * 3 + [1] * 4 + [180 / np.pi], 2)
        return {"observation.state": (state, short_names(("qw", "qx", "qy", "qz")))}, sites.jhu(episode)[1]

    flags = ["--read.length-unit", "mm", "--read.angle-unit", "deg"]
    assert_same_motion(*imported(write_lerobot(tmp_path / "set", [SHORT], site=site), *flags), SHORT, setpoints=False)


def test_one_arm_is_chosen_though_the_other_holds_zeros(tmp_path, imported, refused):
    def site(episode):
        features, cameras = sites.jhu(episode)
        return {key: (x * np.repeat([1, 0], 8), names) for key, (x, names) in features.items()}, cameras

    source = write_lerobot(tmp_path / "set", [SHORT], site=site)
    assert "PSM2's rotation" in refused(source)
    assert_same_motion(*imported(source, "--read.arms", "PSM1"), known_motion(steps=6, arms=["PSM1"]))


@pytest.mark.parametrize(("dtype", "kinds"), [("f4", {"stamps-repeat"}), ("f8", set())])
def test_timestamps_since_the_epoch(tmp_path, dtype, kinds):
    source = write_lerobot(tmp_path, MOTIONS[:1], stamps=lambda episode: (START_NS / 1e9 + episode.time).astype(dtype))
    (episode,) = open_episodes(source)
    assert_same_motion(episode)
    assert kinds_of(episode) == kinds and abs(episode.info.start_ns - START_NS) < (128e9 if kinds else 1000)


def test_real_timestamps_are_kept_and_small_faults_repaired(tmp_path):
    def read(name, *stamps):
        return open_episodes(write_lerobot(tmp_path / name, [SHORT], stamps=lambda _: np.array(stamps)))[0]

    slow = read("slow", 0, 0.04, 0.09, 0.12, 0.16, 0.2)
    assert slow.time[2] == 0.09 and slow.info.rate_hz == 25
    assert np.abs(slow.rgb("left", 5).astype(int) - SHORT.rgb("left", 5)).mean() < 10
    repaired = read("back", 0, 0.04, 0.03, 0.12, 0.16, 0.16)
    np.testing.assert_allclose(repaired.time, [0, 0.04, 0.08, 0.12, 0.16, 0.16 + 1 / 30])
    assert kinds_of(repaired) == {"stamps-step-back"}
    with pytest.raises(RecordingError, match="steps back by 5 s in row 4"):
        read("reset", 5, 5.01, 5.02, 5.03, 0, 0.01)


@pytest.mark.parametrize(
    ("splits", "recovery", "success", "doubted"),
    [
        ({"train": "0:1", "recovery": "1:2", "fail": "2:3"}, ["false", "true", "false"], [None, None, False], False),
        ({"perfect": "0:1", "recovery": "1:3"}, [None] * 3, [None] * 3, True),
        ({"perfect": "0:3", "recovery": "3:3"}, ["false"] * 3, [None] * 3, False),
        ({"train": "0:50", "failure": "1:2"}, [None] * 3, [None] * 3, True),
        ({"train": "0:50"}, [None] * 3, [None] * 3, False),
    ],
)
def test_splits_become_labels_only_where_they_can_be_believed(tmp_path, splits, recovery, success, doubted):
    episodes = open_episodes(write_lerobot(tmp_path, [SHORT] * 3, "v3.0", splits=splits))
    assert [episode.info.labels.get("recovery") for episode in episodes] == recovery
    assert [episode.info.success for episode in episodes] == success
    assert ("label-left-out" in kinds_of(episodes[0])) == doubted


def test_a_task_that_is_not_listed_is_reported(tmp_path):
    (write_lerobot(tmp_path, [SHORT]) / "meta/tasks.jsonl").write_text("")
    (episode,) = open_episodes(tmp_path)
    assert episode.info.task == "unknown" and kinds_of(episode) == {"label-left-out"}


def test_a_missing_or_short_video_costs_only_its_episode_or_its_wrist(tmp_path):
    write_lerobot(tmp_path, [SHORT] * 4, site=sites.obuda)

    def video(stream, index):
        return tmp_path / f"videos/chunk-000/{IMAGES}{stream}/episode_{index:06d}.mp4"

    video("endoscope.right", 0).unlink()
    write_video(video("endoscope.left", 1), [SHORT.rgb("left", 0)] * 5)
    video("wrist.left", 2).unlink()
    missing, short, wristless, whole = scan_episodes(tmp_path)
    assert missing.kind == "missing-eye" and f"{video('endoscope.right', 0)} is missing" in missing.message
    assert short.kind == "unpaired" and "5 frames for the 6 rows" in short.message
    assert set(whole.cameras) - set(wristless.cameras) == {"wrist_left"} and "camera-left-out" in kinds_of(wristless)


def test_joined_videos_whose_start_times_drifted(tmp_path):
    table = write_lerobot(tmp_path, MOTIONS, "v3.0") / "meta/episodes/chunk-000/file-000.parquet"
    first, second = pq.read_table(table).to_pylist()
    second = {key: value + 0.004 if key.endswith("_timestamp") else value for key, value in second.items()}
    pq.write_table(pa.Table.from_pylist([first, second]), table)
    assert_same_motion(open_episodes(tmp_path)[1], MOTIONS[1])


@pytest.mark.parametrize("entry", ["data_path", "video_path"])
def test_path_templates_only_format_numbers_and_keys_inside_the_folder(tmp_path, entry):
    source = write_lerobot(tmp_path / "set", [SHORT])
    info = json.loads((source / "meta/info.json").read_text())
    real = info[entry]
    templates = [f"../set/{real}", f"{source}/{real}", f"..\\set\\{real}", "{episode_index.real}", "{episode_index!r}"]
    for template in [*templates, "{episode_index:999999999d}", "{episode_index:{episode_chunk}}", "{0}", "{}", ""]:
        (source / "meta/info.json").write_text(json.dumps(info | {entry: template}))
        (found,) = scan_episodes(source)
        assert isinstance(found, Refused) and f"info.json: {entry}" in found.message, template


def test_damaged_files_are_named(tmp_path):
    for version in VERSIONS:
        source = write_lerobot(tmp_path / version, [SHORT], version)
        for path in sorted(path for path in source.rglob("*") if path.is_file()):
            whole = path.read_bytes()
            for damaged in (whole[: len(whole) // 2], b"version https://git-lfs.github.com/spec/v1\n"):
                path.write_bytes(damaged)
                with pytest.raises(InputError, match=path.name):
                    open_episodes(source)
            path.write_bytes(whole)


@pytest.mark.parametrize("name", ["v21_meta_only", "v30_meta_only"])
def test_the_real_sets_are_only_metadata_of_a_robot_without_poses(samples, refused, name):
    message = refused(samples / "lerobot" / name)
    assert "holds only metadata: data/chunk-000/" in message
    assert "so101_follower" in message and "no Cartesian pose" in message and "shoulder_pan.pos" in message
