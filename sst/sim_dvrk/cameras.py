"""The endoscope's two camera nodes."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from robot.dvrk.messages import CompressedImage, Image
from robot.dvrk.transport import Kind, Transport
from robot.images import encode_jpeg
from robot.observation import LEFT, RIGHT
from robot.timing import SAME_TIME_S
from sst.sim_dvrk.body import Body
from sst.sim_dvrk.faults import Fault

_JITTER_S = 0.002  # Each eye stamps its own pictures, so a pair's stamps differ.


@dataclass(frozen=True)
class CameraSettings:
    namespace: str = "/stereo"
    rate_hz: float = 15.0
    compressed: bool = False

    @property
    def topics(self) -> list[str]:
        return [f"{self.namespace}/{eye}/image_raw{'/compressed' * self.compressed}" for eye in (LEFT, RIGHT)]


class Cameras:
    def __init__(self, transport: Transport, body: Body, settings: CameraSettings) -> None:
        self._now, self._body, self._settings = transport.now, body, settings
        message = CompressedImage if settings.compressed else Image
        self._publishers = [transport.publisher(topic, message, Kind.STREAM) for topic in settings.topics]
        self._rng = np.random.default_rng(0)
        self._pictures = body.look()
        self.topics, self.due = settings.topics, self._now()
        self.newest = self.due  # The earliest stamp that the last fresh pair to be published could have.

    def film(self, faults: Collection[Fault]) -> None:
        """Publishes a pair, if one is due."""
        now = self._now()
        if now < self.due - SAME_TIME_S:
            return
        self.due = max(self.due + 1 / self._settings.rate_hz, now)
        pictures = self._body.look()
        if Fault.STALE_IMAGES in faults:
            return
        if Fault.FROZEN_IMAGES not in faults:
            self._pictures = pictures[::-1] if Fault.SWAPPED_EYES in faults else pictures
            self.newest = now - _JITTER_S
        for publisher, rgb in zip(self._publishers, self._pictures, strict=True):
            stamp = now - self._rng.uniform(0, _JITTER_S)
            if self._settings.compressed:
                publisher.publish(CompressedImage("jpeg", encode_jpeg(rgb), stamp=stamp))
            else:
                publisher.publish(Image.of(rgb, stamp))
