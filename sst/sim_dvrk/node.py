"""A whole dVRK: PSMs, endoscope, console and cameras."""

from collections.abc import Callable

import numpy as np

from robot.dvrk.messages import PRESSED, RELEASED, Bool, Joy, Message, OperatingState, PoseStamped
from robot.dvrk.transport import Kind, Transport
from robot.frames import make_pose
from sst.sim_dvrk.body import Body
from sst.sim_dvrk.cameras import Cameras, CameraSettings
from sst.sim_dvrk.faults import Fault
from sst.sim_dvrk.psm import Psm

PERIOD_S = 0.01
# As on a console without a head sensor, the coag pedal also says that the operator is present.
PEDALS = {
    "coag": ("/footpedals/coag", "/console/operator_present"),
    "bicoag": ("/footpedals/bicoag",),
    "clutch": ("/footpedals/clutch", "/console/clutch"),
    "camera": ("/footpedals/camera", "/console/camera"),
}
_MAX_STEP_S = 0.05  # After a stall the world falls behind, as catching up would stall it again.
ENDOSCOPE_SWING_M = 0.02  # At one radian a second.
_OPERATOR_SWING = np.array(
    [0.06, 0.04, 0.004, 0.1, 0.1, 0.1, 0.2]
)  # Of each joint and the jaw, at one radian a second.


class FakeDvrk:
    """Call `step` every `PERIOD_S`, and `film` as often or, from another thread, whenever `cameras.due` comes.

    `on_command` hears each command's topic and message as it arrives, obeyed or not.
    """

    def __init__(
        self,
        transport: Transport,
        body: Body,
        cameras: CameraSettings,
        on_command: Callable[[str, Message], None],
    ) -> None:
        self.body, self._now = body, transport.now
        self.faults: frozenset[Fault] = frozenset()
        self.scene = 0
        self.arms = {name: Psm(transport, name, body, on_command) for name in body.frame_from_base}
        self.cameras = Cameras(transport, body, cameras)
        self._endoscope = transport.publisher("/ECM/measured_cp", PoseStamped, Kind.STREAM)
        endoscope_state = transport.publisher("/ECM/operating_state", OperatingState, Kind.EVENT)
        endoscope_state.publish(OperatingState("ENABLED", True, False, stamp=self._now()))
        self._teleoperation = transport.publisher("/console/teleop/enabled", Bool, Kind.EVENT)
        self._teleoperation.publish(Bool(False))
        self._pedals = {
            name: [transport.publisher(topic, Joy, Kind.EVENT) for topic in topics] for name, topics in PEDALS.items()
        }
        for pedal in PEDALS:
            self.release(pedal)
        self._driven = {name: arm.setpoint for name, arm in self.arms.items()}
        self._stepped_at, self._endoscope_phase, self._operator_phase = self._now(), 0.0, 0.0

    def step(self) -> None:
        now = self._now()
        seconds, self._stepped_at = min(max(now - self._stepped_at, 0.0), _MAX_STEP_S), now
        for arm in self.arms.values():
            arm.obey()
        if Fault.TAKEOVER in self.faults:
            self._teleoperate(seconds)
        if Fault.BLOCKED not in self.faults:
            self._driven = {name: arm.setpoint for name, arm in self.arms.items()}
        self.body.advance(seconds, self._driven)
        for arm in self.arms.values():
            arm.report(self.faults)
        self._endoscope_phase += seconds * (Fault.MOVING_ENDOSCOPE in self.faults)
        swing = ENDOSCOPE_SWING_M * np.array([np.sin(self._endoscope_phase), np.cos(self._endoscope_phase), 0])
        self._endoscope.publish(PoseStamped.of(make_pose(swing), now, "Cart"))

    def film(self) -> None:
        self.cameras.film(self.faults)

    def press(self, pedal: str = "clutch") -> None:
        self._tread(pedal, PRESSED)

    def release(self, pedal: str = "clutch") -> None:
        self._tread(pedal, RELEASED)

    def inject(self, fault: Fault) -> None:
        """The fault lasts until `clear`."""
        self.faults |= {fault}
        if fault is Fault.TAKEOVER:
            self._teleoperation.publish(Bool(True))
        if fault is Fault.ARM_FAULT:
            for arm in self.arms.values():
                arm.fault("power was lost")

    def clear(self) -> None:
        """Ends every fault, returns the endoscope, and brings up any arm that is not ready."""
        if Fault.TAKEOVER in self.faults:
            self._teleoperation.publish(Bool(False))
        self.faults, self._endoscope_phase = frozenset(), 0.0
        for arm in self.arms.values():
            if not arm.ready:
                arm.recover()

    def next_scene(self) -> None:
        """The arms jump to the new scene's start."""
        self.scene += 1
        self.body.load_scene(self.scene)
        for name, arm in self.arms.items():
            arm.setpoint = self._driven[name] = self.body.measured(name)

    def _tread(self, pedal: str, button: int) -> None:
        for publisher in self._pedals[pedal]:
            publisher.publish(Joy((button,), stamp=self._now()))

    def _teleoperate(self, seconds: float) -> None:
        change = np.sin(self._operator_phase + seconds) - np.sin(self._operator_phase)
        self._operator_phase += seconds
        for arm in self.arms.values():
            if arm.ready:
                arm.setpoint = arm.setpoint + change * _OPERATOR_SWING
