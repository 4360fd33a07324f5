import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from robot.dvrk import transport
from robot.dvrk.messages import CompressedImage, Image, OperatingState, ros_class
from robot.errors import InputError
from sst.cli.sim_dvrk import main

ORANGE = {"rgb8": (200, 100, 50), "bgr8": (50, 100, 200), "yuv422": (91, 123, 175, 123)}


@given(st.sampled_from(sorted(ORANGE)), st.integers(1, 5), st.integers(1, 5), st.integers(0, 7))
def test_raw_images_decode_to_rgb_whatever_their_padding(encoding, height, pairs, padding):
    row = bytes(ORANGE[encoding]) * (pairs if encoding == "yuv422" else 2 * pairs) + b"\xff" * padding
    rgb = Image(height, 2 * pairs, encoding, len(row), row * height).rgb("/left")
    assert rgb.shape == (height, 2 * pairs, 3) and abs(rgb - np.array(ORANGE["rgb8"])).max() <= 2


def test_mono_fills_every_channel():
    assert Image(2, 1, "mono8", 2, bytes([7, 0, 9, 0])).rgb("/left").tolist() == [[[7] * 3], [[9] * 3]]


@pytest.mark.parametrize(
    "image",
    [
        Image(2, 2, "16UC1", 4, bytes(8)),
        Image(2, 2, "rgb8", 6, bytes(11)),
        Image(2, 2, "rgb8", 5, bytes(10)),
        Image(0, 0, "rgb8", 0, b""),
        Image(1, 3, "yuv422", 6, bytes(6)),
        CompressedImage("jpeg", b""),
    ],
)
def test_a_bad_image_is_refused_by_name(image):
    with pytest.raises(InputError, match="/left"):
        image.rgb("/left")


def test_a_missing_message_package_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "crtk_msgs.msg", None)
    with pytest.raises(InputError, match="crtk_msgs/OperatingState"):
        ros_class(OperatingState)


@pytest.mark.parametrize(
    ("flags", "remedy"),
    [
        ([], "setup.bash"),
        (["--image-rate-hz", "nan"], "--image-rate-hz"),
        (["--image-size", "0", "99999"], "--image-size"),
        (["--cameras", "no slash"], "--cameras"),
        (["--log", __file__], "new name"),
    ],
)
def test_the_simulated_node_explains_what_it_lacks(monkeypatch, capsys, flags, remedy):
    monkeypatch.setattr(transport, "find_spec", lambda name: None)
    with pytest.raises(SystemExit, match="2"):
        main(["--kinematics-only", *flags])
    assert remedy in capsys.readouterr().err
