"""The real deployment on the fake dVRK's clock, with a scripted operator and a scripted policy."""

from contextlib import nullcontext
from dataclasses import replace

import numpy as np

from robot.dvrk.messages import Empty, JointState, PoseStamped
from robot.dvrk.motion import SERVO_PERIOD_S
from robot.dvrk.rig import Rig
from robot.dvrk.servo import Servo
from robot.episode_file import EpisodeWriter, read_episode
from robot.frames import pose_from_xyz_xyzw
from robot.interfaces import ActionChunk
from robot.safety import Limits
from sst.dvrk.deploy import EPISODE, Deployment
from sst.dvrk.station import Station
from sst.serving.description import PolicyDescription
from sst.sim_dvrk.body import KinematicBody
from sst.sim_dvrk.stepped import SteppedDvrk
from sst.typed import build

SIZE = (72, 128)
ENABLED_AT = 1.5  # Preflight is over by then.


def drifting(seen, step=(0.001, 0, 0), jaw=-0.35):
    """10 mm/s along x, gripping."""
    return ActionChunk({"PSM1": np.tile([*step, 0, 0, 0, jaw], (10, 1))}, "step-delta", 10.0)


class Policy:
    def __init__(self, clock, answer, delay_s):
        self.clock, self.answer, self.delay_s = clock, answer, delay_s
        self.failure, self.silent, self.warm_up_s = None, False, 0.0
        self.reset()

    def reset(self):
        self.pending = []

    def predict(self, observations):
        self.clock.sleep_until(self.clock.now() + self.warm_up_s)
        return self.answer(observations[-1])

    def submit(self, observations, now):
        self.pending.append((now + self.delay_s, self.answer(observations[-1]), observations[-1]))

    def unread(self):
        return [chunk for due, chunk, _ in self.pending if due <= self.clock.now() and not self.silent]

    def poll(self, now):
        while self.pending and self.pending[0][0] <= now and not self.silent:
            yield self.pending.pop(0)[1:]


class Operator:
    def __init__(self):
        self.interrupted, self.said, self.lines, self.answers = False, [], [], ["yes"]

    def say(self, message):
        self.said.append(message)

    def show(self, status):
        self.status = status

    def typed(self):
        lines, self.lines = self.lines, []
        return lines

    def ask(self, question):
        self.say(question)
        answer = self.answers.pop(0) if self.answers else None
        return answer() if callable(answer) else answer

    def defer_interrupts(self):
        """Nothing here sends a signal."""


class Writer(EpisodeWriter):
    """In this process, as fake time outruns any disk."""

    failure = None


class Bench:
    """A clock too, which ticks the servo as its thread would."""

    def __init__(self, monkeypatch, out, answer=drifting, delay_s=0.05, cameras=None, **rig):
        rig, body = {"arms": ["PSM1"], **rig}, KinematicBody(SIZE)
        body.frame_from_base = {arm: base for arm, base in body.frame_from_base.items() if arm in rig["arms"]}
        self.out, self.dvrk = out, SteppedDvrk(body, cameras)
        self.operator, self.policy = Operator(), Policy(self, answer, delay_s)
        self.servo, self.servo_stalled, self._ticks = None, False, 0
        self.station = Station(build(Rig, rig, "the test"), self.dvrk.transport(), self, self.operator)
        self.described = PolicyDescription(
            name="scripted",
            arms=("PSM1",),
            idle_arms=("PSM2",),
            pose_frame="ECM",
            cameras=("left", "right"),
            input_size=SIZE,
            rate_hz=10.0,
            horizon_s=1.0,
            limits=Limits(),
            start_images=dict(zip(("left", "right"), self.dvrk.body.look(), strict=True)),
        )
        monkeypatch.setattr(Servo, "running", lambda servo: nullcontext(setattr(self, "servo", servo)))
        for module in ("deploy", "record"):
            monkeypatch.setattr(f"sst.dvrk.{module}.Recorder", self._writer)

    def _writer(self, path, info):
        self.writer = Writer(path, info)
        return self.writer

    def now(self):
        return self.dvrk.now()

    def sleep_until(self, time):
        assert time < 60, self.operator.said
        while (due := self._ticks * SERVO_PERIOD_S) <= time + 1e-9:
            self._ticks += 1
            self.dvrk.sleep_until(due)
            if self.servo and not self.servo_stalled:
                self.servo.tick(self.now())
        self.dvrk.sleep_until(time)

    def press(self, time=ENABLED_AT - 0.15):
        self.dvrk.at(time - 0.02, lambda: self.dvrk.release("clutch"))
        self.dvrk.at(time, lambda: self.dvrk.press("clutch"))

    def enter(self, time, line):
        self.dvrk.at(time, lambda: self.operator.lines.append(line))

    def run(self, until=None, dry_run=False, **described):
        if until:
            self.enter(until, "q")
        deployment = Deployment(self.station, self.out, dry_run)
        self.result = deployment.run_policy(self.policy, replace(self.described, **described))
        return [hold["reason"] for hold in self.result["holds"]]

    def episode(self):
        return read_episode(self.out / EPISODE)

    def sent(self, kind, arm="PSM1"):
        return [x for x in self.dvrk.received if isinstance(x.message, kind) and x.topic.startswith(f"/{arm}/")]

    def commands(self, arm="PSM1"):
        """The times, poses and jaws that the robot received."""
        poses, jaws = self.sent(PoseStamped, arm), self.sent(JointState, arm)
        assert [x.time for x in poses] == [x.time for x in jaws]
        matrices = pose_from_xyz_xyzw(np.reshape([x.message.xyz_xyzw for x in poses], (-1, 7)))
        return np.array([x.time for x in poses]), matrices, np.array([x.message.position[0] for x in jaws])

    def hold_times(self):
        return [x.time for x in self.sent(Empty)]
