"""The endoscope's two image streams, paired by time, and any wrist cameras'."""

import math
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from robot.dvrk import messages
from robot.dvrk.faults import Fault
from robot.dvrk.rig import Rig
from robot.dvrk.transport import Kind, Transport
from robot.errors import InputError
from robot.interfaces import Clock
from robot.observation import LEFT, RIGHT, Image

_KEPT = 6  # Frames of each eye that wait for a partner.
_AHEAD_S = 0.05  # A stamp further in the future is from another clock.
_JPEG_START = b"\xff\xd8"

Picture = messages.Image | messages.CompressedImage


class _Frame(NamedTuple):
    message: Picture
    time: float  # Its stamp, on the local clock.


class Cameras:
    def __init__(self, rig: Rig, transport: Transport, clock: Clock) -> None:
        self._rig, self._transport, self._clock = rig, transport, clock
        compressed = rig.camera.encoding == "compressed"
        self.kind: type[Picture] = messages.CompressedImage if compressed else messages.Image
        self.topics = {LEFT: rig.topics.left, RIGHT: rig.topics.right, **rig.topics.wrists}
        self.counts = dict.fromkeys(self.topics, 0)  # Of frames received.
        self._frames: dict[str, tuple[_Frame, ...]] = dict.fromkeys(self.topics, ())
        self._changed_at = dict.fromkeys(self.topics, -math.inf)
        self._pair: tuple[_Frame, _Frame] | None = None
        self._decoded: dict[str, tuple[_Frame, Image]] = {}
        self._unreadable: Fault | None = None
        for eye, topic in self.topics.items():
            transport.subscribe(topic, self.kind, Kind.STREAM, partial(self._receive, eye))

    def age_s(self, now: float) -> float:
        """Of the newest pair, since its stamps."""
        pair = self._pair
        return now - min(frame.time for frame in pair) if pair else math.inf

    def fault(self, now: float) -> Fault | None:
        timeouts = self._rig.timeouts
        for eye, topic in self.topics.items():
            if not (frames := self._frames[eye]):
                return Fault("stale_image", f"No image has come on {topic}. Start the camera.")
            if not -_AHEAD_S <= (age := now - frames[-1].time) <= timeouts.image_s:
                return Fault(
                    "stale_image",
                    f"By its stamp, the newest image on {topic} is {age:.2f} s old, and timeouts.image_s is "
                    f"{timeouts.image_s:g}. Check the camera, and that its computer's clock agrees with this one's.",
                )
            if now - self._changed_at[eye] > max(timeouts.frozen_s, timeouts.image_s):
                return Fault("frozen_image", f"{topic} repeats one picture. Restart the camera or its frame grabber.")
        if self.age_s(now) > timeouts.image_s:
            return Fault(
                "stale_image",
                f"The eyes' recent images are not stamped within camera.skew_s ({self._rig.camera.skew_s:g} s) of each "
                "other. Run both cameras at one rate, on one computer.",
            )
        return self._unreadable

    def images(self) -> dict[str, Image]:
        """The newest pair, and each wrist camera's frame nearest to it.

        One that cannot be read is a fault, and the images before it stay.
        """
        shown = dict(zip((LEFT, RIGHT), self._pair or (), strict=False))
        for name in self._rig.topics.wrists:
            if shown and (frames := self._frames[name]):
                shown[name] = min(frames, key=lambda frame: abs(frame.time - shown[LEFT].time))
        try:
            self._decoded = {eye: (frame, self._decode(eye, frame)) for eye, frame in shown.items()}
            self._unreadable = None
        except InputError as error:
            self._unreadable = Fault("invalid_image", str(error))
        return {eye: image for eye, (_, image) in self._decoded.items()}

    def _decode(self, eye: str, frame: _Frame) -> Image:
        shown, before = self._decoded.get(eye, (None, None))
        if before and shown is frame:
            return before
        message = frame.message
        rgb, time = message.rgb(self.topics[eye]), frame.time - self._rig.camera.delay_s
        if before and rgb.shape != before.rgb.shape:
            raise InputError(f"{self.topics[eye]} has changed its size. Set the camera back.")
        is_jpeg = isinstance(message, messages.CompressedImage) and message.data.startswith(_JPEG_START)
        return Image(rgb, max(time, before.time + 1e-4) if before else time, message.data if is_jpeg else None)

    def _receive(self, eye: str, message: Picture) -> None:
        now, kept = self._clock.now(), self._frames[eye]
        if kept and message.stamp == kept[-1].message.stamp:
            return
        frame = _Frame(message, now - (self._transport.now() - message.stamp))
        if not kept or message.data != kept[-1].message.data:
            self._changed_at[eye] = frame.time
        self._frames[eye] = (*kept[1 - _KEPT :], frame)
        self.counts[eye] += 1
        self._pair = self._newest_pair() or self._pair

    def _newest_pair(self) -> tuple[_Frame, _Frame] | None:
        """Frames more than about half a period apart are no pair: the true partner is still on its way, or lost."""
        lefts, rights = self._frames[LEFT], self._frames[RIGHT]
        periods = sorted(after.time - before.time for before, after in pairwise(lefts)) or [0.0]
        allowed = min(self._rig.camera.skew_s, 0.6 * periods[len(periods) // 2])
        for left in reversed(lefts):
            skews = [abs(right.message.stamp - left.message.stamp) for right in rights]
            if skews and min(skews) <= allowed:
                return left, rights[skews.index(min(skews))]
        return None
