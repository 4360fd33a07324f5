"""One camera of one episode, as the video that LeRobot reads."""

from pathlib import Path
from typing import Any

import av
import numpy as np

from robot.camera import Size, size_text
from robot.episode import Episode
from robot.errors import InputError

# Colour is kept at full resolution: a thread is about a pixel wide, and the sides need not be even.
_PIXELS = "yuv444p"
# Training reads frames in random order, so key frames are close together.
_OPTIONS = {"crf": "18", "preset": "veryfast", "g": "4", "bf": "0", "threads": "1"}
_SAMPLED_PIXELS = 20_000


def video_feature(size: Size, fps: int) -> dict[str, Any]:
    height, width = size
    video = {"height": height, "width": width, "codec": "h264", "pix_fmt": _PIXELS, "fps": fps, "channels": 3}
    return {
        "dtype": "video",
        "shape": [height, width, 3],
        "names": ["height", "width", "channels"],
        "info": {f"video.{name}": value for name, value in video.items()} | {"is_depth_map": False, "has_audio": False},
    }


def write_video(path: Path, episode: Episode, camera: str, size: Size, fps: int) -> np.ndarray:
    """Returns (N, 3) pixels drawn at random from every frame, from 0 to 1."""
    path.parent.mkdir(parents=True, exist_ok=True)
    random, pixels = np.random.default_rng(0), []
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", fps, _OPTIONS)
        encoder = stream.codec_context
        (encoder.height, encoder.width), encoder.pix_fmt = size, _PIXELS
        for step in range(len(episode)):
            rgb = episode.rgb(camera, step)
            if rgb.shape[:2] != size:
                raise InputError(
                    f"{episode.source}: the {camera} frame at step {step} is {size_text(rgb.shape[:2])}, and the "
                    f"dataset's first is {size_text(size)}. A LeRobot camera has one size: export each size by itself."
                )
            pixels.append(rgb.reshape(-1, 3)[random.integers(rgb.size // 3, size=_SAMPLED_PIXELS // len(episode) + 1)])
            frame = av.VideoFrame.from_ndarray(rgb, format="rgb24")
            frame.pts = step
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return np.concatenate(pixels) / 255
