"""A rig with a wrist camera, as SRT needs."""

import numpy as np
import pytest
from dvrk_bench import Bench, drifting

from robot.dvrk.messages import Image
from robot.dvrk.transport import Kind

CAMERAS = ("left", "right", "wrist_psm1")


@pytest.mark.parametrize(("fresh_until", "hold"), [(3.0, "operator"), (1.8, "stale_image")])
def test_a_wrist_camera_reaches_the_policy_and_the_recording_and_is_watched(monkeypatch, tmp_path, fresh_until, hold):
    seen = []
    bench = Bench(monkeypatch, tmp_path, lambda x: drifting(seen.append(x)), topics={"wrist_psm1": "/wrist/image_raw"})
    transport = bench.dvrk.transport()
    camera = transport.publisher("/wrist/image_raw", Image, Kind.STREAM)
    for shade, time in enumerate(np.arange(0, fresh_until, 0.04)):
        rgb = np.full((24, 32, 3), shade, np.uint8)
        bench.dvrk.at(time, lambda rgb=rgb: camera.publish(Image.of(rgb, transport.now())))
    bench.press()
    assert bench.run(until=2.4, cameras=CAMERAS) == [hold]
    assert len(bench.commands()[0]) > 10
    for observation in (x for x in seen if x.time < fresh_until - 0.04):
        assert observation.images["wrist_psm1"].time == pytest.approx(observation.images["left"].time, abs=0.025)
    assert bench.episode().rgb("wrist_psm1", 0).shape == (24, 32, 3)
