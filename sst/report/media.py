"""Pictures, plots and videos as `data:` addresses, so that a report is one file that works offline."""

import base64
import io
from collections.abc import Sequence
from fractions import Fraction

import av
import numpy as np
from matplotlib.figure import Figure

from robot.images import encode_jpeg


def _address(kind: str, data: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"


def picture(rgb: np.ndarray) -> str:
    return _address("image/jpeg", encode_jpeg(rgb))


def plot(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg")
    return _address("image/svg+xml", buffer.getvalue())


def video(frames: Sequence[np.ndarray], rate_hz: float) -> str:
    """WebM, which browsers without licensed codecs play too."""
    buffer = io.BytesIO()
    with av.open(buffer, "w", "webm") as container:
        options = {"crf": "20", "b": "0", "deadline": "realtime", "cpu-used": "6"}
        stream = container.add_stream("libvpx-vp9", Fraction(rate_hz).limit_denominator(1000), options)
        assert isinstance(stream, av.VideoStream)
        encoder = stream.codec_context
        encoder.height, encoder.width = frames[0].shape[:2]
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())
    return _address("video/webm", buffer.getvalue())
