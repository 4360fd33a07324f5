"""Small files that describe huge things. Each is refused by name, within a cap on memory."""

import json
import re
import resource
import shutil
import struct
import sys
import zlib
from contextlib import contextmanager, suppress
from pathlib import Path

import av
import cv2
import h5py
import lerobot_files as lerobot
import numpy as np
import pyarrow.parquet as pq
import pytest
from motion import known_motion

from robot.dvrk.messages import CompressedImage
from robot.episode_file import read_episode
from robot.errors import InputError
from robot.images import decode_image, encode_jpeg
from sst.checkpoint import load_checkpoint
from sst.data.episodes import open_episodes
from sst.data.layouts import lerobot_rows
from sst.data.pair_files import read_pair
from sst.data.video_file import VideoFile
from sst.pose_files import load_pose, pose_folder
from sst.pose_settings import SHIPPED
from surgical3d.assets import load_assets

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="memory is read from /proc")
STORED = Path(__file__).parent / "formats" / "1"
SMALL = np.zeros((16, 16, 3), np.uint8)
MOST_MB = 200


def used_mb(name):
    return int(re.search(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) >> 10


@contextmanager
def capped():
    """The limit only protects the machine. It is the peak that must be low, or a failed allocation would pass."""
    limits = resource.getrlimit(resource.RLIMIT_DATA)
    resource.setrlimit(resource.RLIMIT_DATA, ((used_mb("VmData") + 4000) << 20, limits[1]))
    Path("/proc/self/clear_refs").write_text("5")
    before = used_mb("VmHWM")
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, limits)
    assert used_mb("VmHWM") - before < MOST_MB


def refused(read, *arguments):
    with capped(), pytest.raises(InputError) as error:
        read(*arguments)
    return str(error.value)


def jpeg(side):
    data = encode_jpeg(SMALL)
    at = data.index(b"\xff\xc0") + 5
    return data[:at] + struct.pack(">HH", side, side) + data[at + 4 :]


def png(side):
    data = cv2.imencode(".png", SMALL)[1].tobytes()
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


def tiff_of_floats(side):
    data = cv2.imencode(".tiff", SMALL.astype("f4"))[1].tobytes()
    for tag in (256, 257):
        data = data.replace(struct.pack("<HHII", tag, 3, 1, 16), struct.pack("<HHII", tag, 3, 1, side))
    return data


@pytest.mark.parametrize("side", [9000, 30_000])
@pytest.mark.parametrize("image", [jpeg, png, tiff_of_floats])
def test_an_image(image, side):
    assert decode_image(image(16), "frame", cv2.IMREAD_UNCHANGED).shape == SMALL.shape
    assert "frame has over 67 million pixels" in refused(decode_image, image(side), "frame")


def test_an_image_in_a_message_a_pair_a_checkpoint_or_the_assets(tmp_path):
    assert "/left has over" in refused(CompressedImage("jpeg", jpeg(30_000)).rgb, "/left")
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    (tmp_path / "assets").mkdir()
    for name, read in (
        ("pair/depth_left.png", read_pair),
        ("policy/start-left.jpg", load_checkpoint),
        ("assets/liver.jpg", load_assets),
    ):
        (tmp_path / name).write_bytes(jpeg(30_000))
        assert f"{name} has over" in refused(read, (tmp_path / name).parent)


def test_a_videos_frames(tmp_path):
    with av.open(str(tmp_path / "left.mkv"), "w") as container:
        stream = container.add_stream("mjpeg", 10, width=16_000, height=16_000, pix_fmt="yuvj444p")
        container.start_encoding()
        packet = av.Packet(jpeg(16_000))
        packet.stream, packet.pts = stream, 0
        container.mux(packet)
    assert re.search(r"left\.mkv .* over 67 million pixels", refused(VideoFile, tmp_path / "left.mkv"))


def test_an_episodes_chunks(tmp_path):
    path = Path(shutil.copy(STORED / "episode.h5", tmp_path))
    with h5py.File(path, "r+") as file:
        del file["time"]
        file.create_dataset("time", (6,), "f8", maxshape=(None,), chunks=(500_000_000,), compression="gzip")
    assert "episode.h5: time is stored in chunks of over" in refused(read_episode, path)


def test_a_tables_numbers(tmp_path, monkeypatch):
    table = next(lerobot.write_lerobot(tmp_path, [known_motion()]).rglob("*.parquet"))
    monkeypatch.setattr(lerobot_rows, "_MAX_NUMBERS", 10 * pq.read_metadata(table).num_rows)
    assert f"{table.name} holds over" in refused(open_episodes, tmp_path)


@pytest.mark.parametrize("number", [9600, 96_000_000])
@pytest.mark.parametrize("name", ["policy/policy.json", "policy/geometry/geometry.json", "pose/pose.json"])
def test_any_whole_number_in_a_models_description(name, number, tmp_path):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    shutil.copytree(pose_folder(SHIPPED), tmp_path / "pose")
    path, refusals = tmp_path / name, 0
    text = json.dumps(json.loads(path.read_text()))
    for found in re.finditer(r"(?<=[ \[])\d+(?=[,}\]])", text):
        path.write_text(f"{text[: found.start()]}{number}{text[found.end() :]}")
        refusals += 1
        with capped(), suppress(InputError):
            load_pose(str(path)) if name.startswith("pose") else load_checkpoint(tmp_path / "policy")
            refusals -= 1
    assert refusals >= 3


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("image", [jpeg, png, tiff_of_floats])
def test_a_header_that_is_cut_short_states_no_size(image):
    for length in range(24):
        assert "frame is not an image" in refused(decode_image, image(16)[:length], "frame")
