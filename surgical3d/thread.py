"""A suture on a level floor at z = 0, which the tools push and grasp. It does not push back."""

from collections.abc import Sequence

import numpy as np
import warp as wp

from surgical3d import thread_kernel
from surgical3d.instruments import JAW_LENGTH, JAW_SIDES, SHAFT_RADIUS
from surgical3d.simulator import Simulator
from surgical3d.thread_kernel import RADIUS, SPACING

GRIP = np.array([0.0, 0.0, 0.009])  # Where a held point sits, in the tool's frame.
PINCHING_JAW = 0.25  # Jaws grasp as they close past this, and let go as they open past it.
_CATCH = np.array([0.002, 0.002, 0.003])  # How far from `GRIP` they then catch a point, along each of the tool's axes.
_SEATING_SPEED = 0.03  # m/s, at which a caught point is drawn to `GRIP`.
_BETWEEN_JAWS = 3  # So many points on each side of a held one do not collide with those jaws.
_SLIP_STRAIN = 0.05
# A tool as the thread feels it: tapered rods on MuJoCo's bodies, jaws first. Each end is a centre and a radius.
_RODS = {
    **{
        f"jaw{side}": ((0, side * 0.001, 0, 0.0015), (0, side * 0.0004, JAW_LENGTH - 0.0006, 0.0007))
        for side in JAW_SIDES
    },
    "wrist_pitch": ((0, 0, 0, 0.0033), (0.009, 0, 0, 0.0025)),
    "roll": ((0, 0, -0.06, SHAFT_RADIUS), (0, 0, -0.005, SHAFT_RADIUS)),
}
_ROD_ENDS = np.array(list(_RODS.values()))


class Thread:
    """`points` start `SPACING` apart. Those in the range `fixed` never move, and split it into two strands."""

    def __init__(self, points: np.ndarray, fixed: range, tools: Sequence[str]) -> None:
        self.points, self.fixed = points.astype(np.float32), fixed
        self.held: dict[str, int] = {}  # By tool, the point in its jaws.
        self._pinching = dict.fromkeys(tools, True)
        self._time = 0.0

        count, rods = len(points), len(tools) * len(_RODS)
        self._free, self._carried = np.ones(count, np.float32), np.zeros((count, 3), np.float32)
        self._rods = np.zeros((2, len(tools), len(_RODS), 2, 4), np.float32)
        self._touches = np.ones((count, len(tools), len(_RODS)), bool)
        shared = [
            (self.points, wp.vec3),
            (self.points.copy(), wp.vec3),
            (self._free, wp.float32),
            (self._carried, wp.vec3),
            (self._rods.reshape(2, rods, 2, 4), wp.vec4),
            (self._touches.reshape(count, rods), wp.bool),
            (np.zeros((count * (count + rods), 2), np.int32), wp.vec2i),
        ]
        self._arrays = [wp.array(values, dtype=dtype, copy=False, device="cpu") for values, dtype in shared]

    def attach(self, simulator: Simulator) -> None:
        """Find the tools in a simulator that has not started."""
        self._simulator, model = simulator, simulator.model
        self._bodies = np.array([[model.body(f"{tool}/{rod}").id for rod in _RODS] for tool in self._pinching])
        self._launch = wp.launch(thread_kernel.advance, 1, [*self._arrays, 0.0], device="cpu", record_cmd=True)

    def follow(self) -> None:
        """Catch up with the simulator, which has moved the tools a little."""
        data, now = self._simulator.data, self._simulator.now()
        duration, rods = now - self._time, self._rods
        rods[0] = rods[1]
        turned = _ROD_ENDS[..., :3] @ data.xmat[self._bodies].reshape(*self._bodies.shape, 3, 3).swapaxes(2, 3)
        rods[1, ..., :3], rods[1, ..., 3] = turned + data.xpos[self._bodies][:, :, None], _ROD_ENDS[..., 3]
        if not self._time:
            rods[0] = rods[1]

        self._free[:], self._carried[:], self._touches[:] = 1, 0, True
        self._free[self.fixed] = 0
        for number, tool in enumerate(self._pinching):
            body = data.body(f"{tool}/tool")
            rotation = body.xmat.reshape(3, 3)
            grip = body.xpos + rotation @ GRIP
            self._update_grasp(tool, grip, rotation)
            if (point := self.held.get(tool)) is not None:
                grip[2] = max(grip[2], RADIUS)
                travel = grip - self.points[point]
                most = np.linalg.norm(rods[1, number, 0, 1] - rods[0, number, 0, 1]) + _SEATING_SPEED * duration
                self._free[point], self._carried[point] = 0, travel * most / max(np.linalg.norm(travel), most)
                self._touches[max(point - _BETWEEN_JAWS, 0) : point + _BETWEEN_JAWS + 1, number, :2] = False

        self._launch.set_param_by_name("duration", duration)
        self._launch.launch()
        self._time = now

    def _update_grasp(self, tool: str, grip: np.ndarray, rotation: np.ndarray) -> None:
        pinching = 2 * self._simulator.data.joint(f"{tool}/jaw1").qpos[0] < PINCHING_JAW
        if not pinching:
            self.held.pop(tool, None)
        elif not self._pinching[tool]:
            reach = np.abs((self.points - grip) @ rotation / _CATCH)
            reach[[*self.fixed, *self.held.values()]] = np.inf
            if (caught := np.flatnonzero(reach.max(1) < 1)).size:
                self.held[tool] = int(caught[np.linalg.norm(reach[caught], axis=1).argmin()])
        elif tool in self.held:
            self._slip(tool)
        self._pinching[tool] = pinching

    def _slip(self, tool: str) -> None:
        """An overstretched strand slides through the jaws by a point, and out of them at its end."""
        point = self.held[tool]
        root, outwards = (self.fixed[0], -1) if point < self.fixed[0] else (self.fixed[-1], 1)
        strand = self.points[min(root, point) : max(root, point) + 1]
        if np.linalg.norm(np.diff(strand, axis=0), axis=1).mean() > SPACING * (1 + _SLIP_STRAIN):
            self.held[tool] += outwards
            if not 0 <= self.held[tool] < len(self.points):
                del self.held[tool]
