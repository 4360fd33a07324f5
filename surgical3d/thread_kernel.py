"""The thread's Warp kernel: position-based dynamics in many small steps, on one core.

Each step moves the points under gravity and drag, then corrects them in turn for bending, length and contact.
"""

# Warp reads array types from calls in annotations, and types a variable from a call such as `int(0)`.
# mypy: ignore-errors
# ruff: noqa: UP018, RUF046

import warp as wp

wp.set_module_options({"enable_backward": False})

RADIUS, SPACING = 0.0004, 0.0012
_STEPS = 40
_GRAVITY, _DRAG = 3.0, 30.0  # m/s², 1/s
_BENDING = 0.03  # The share of a bend that one step takes out.
_FLOOR_FRICTION, _TOOL_FRICTION = 0.6, 0.4
_NEAR = 0.002  # Things farther apart than this when a call starts cannot meet during it.


@wp.func
def _share_along(point: wp.vec3, start: wp.vec3, step: wp.vec3):
    return wp.clamp(wp.dot(point - start, step) / wp.dot(step, step), 0.0, 1.0)


@wp.func
def _off_rod(point: wp.vec3, start: wp.vec4, end: wp.vec4):
    """The way out of a rod, how deep the thread is in it, and how far along. Each end is a centre and a radius."""
    first, step = wp.vec3(start[0], start[1], start[2]), end - start
    share = _share_along(point, first, wp.vec3(step[0], step[1], step[2]))
    nearest = start + share * step
    away = point - wp.vec3(nearest[0], nearest[1], nearest[2])
    return wp.normalize(away), nearest[3] + RADIUS - wp.length(away), share


@wp.func
def _contact(normal: wp.vec3, depth: float, slide: wp.vec3, friction: float):
    """The push out of a surface, with as much of the slide along it undone as Coulomb friction allows."""
    along = slide - wp.dot(slide, normal) * normal
    return depth * normal - along * wp.min(1.0, friction * depth / (wp.length(along) + 1e-12))


@wp.func
def _part_segments(points: wp.array(dtype=wp.vec3), free: wp.array(dtype=float), i: int, j: int):
    first, second, gap = points[i + 1] - points[i], points[j + 1] - points[j], points[j] - points[i]
    normal = wp.cross(first, second)
    s = wp.clamp(wp.dot(wp.cross(gap, second), normal) / (wp.dot(normal, normal) + 1e-20), 0.0, 1.0)
    t = _share_along(points[i] + s * first, points[j], second)
    s = _share_along(points[j] + t * second, points[i], first)
    away = gap + t * second - s * first
    depth = 2.0 * RADIUS - wp.length(away)
    if depth > 0.0:
        shares = wp.vec4(s - 1.0, -s, 1.0 - t, t)
        moves = wp.cw_mul(shares, wp.vec4(free[i], free[i + 1], free[j], free[j + 1]))
        push = wp.normalize(away) * depth / wp.max(wp.dot(shares, moves), 0.25)
        for k in range(2):
            points[i + k] = points[i + k] + moves[k] * push
            points[j + k] = points[j + k] + moves[2 + k] * push


@wp.kernel
def advance(
    points: wp.array(dtype=wp.vec3),
    previous: wp.array(dtype=wp.vec3),  # One step earlier.
    free: wp.array(dtype=float),  # 0 for a point that is fixed or held, otherwise 1.
    carried: wp.array(dtype=wp.vec3),  # How far each of those moves during the call.
    rods: wp.array3d(dtype=wp.vec4),  # At the call's start and end, each rod's two ends.
    touches: wp.array2d(dtype=wp.bool),  # By point and rod, whether they collide.
    pairs: wp.array(dtype=wp.vec2i),  # Room for every pair of a point with a rod or a segment.
    duration: float,
):
    count, steps = points.shape[0], float(_STEPS)
    near_rods = int(0)
    for i in range(count):
        for rod in range(rods.shape[1]):
            normal, depth, share = _off_rod(points[i], rods[0, rod, 0], rods[0, rod, 1])
            if free[i] > 0.0 and touches[i, rod] and depth > -_NEAR:
                pairs[near_rods] = wp.vec2i(i, rod)
                near_rods += 1
    near = near_rods
    for i in range(count - 1):
        for j in range(i + 3, count - 1):
            if wp.length(points[i] + points[i + 1] - points[j] - points[j + 1]) < 2.0 * (SPACING + _NEAR):
                pairs[near] = wp.vec2i(i, j)
                near += 1

    step_s, up = duration / steps, wp.vec3(0.0, 0.0, 1.0)
    for step in range(_STEPS):
        for i in range(count):
            coast = (points[i] - previous[i]) * (1.0 - _DRAG * step_s) - _GRAVITY * step_s * step_s * up
            previous[i] = points[i]
            points[i] = points[i] + free[i] * coast + carried[i] / steps
        for i in range(1, count - 1):
            if free[i - 1] + free[i] + free[i + 1] > 1.5:
                bend = (points[i - 1] + points[i + 1] - 2.0 * points[i]) * (_BENDING / 6.0)
                points[i - 1] = points[i - 1] - free[i - 1] * bend
                points[i] = points[i] + 2.0 * free[i] * bend
                points[i + 1] = points[i + 1] - free[i + 1] * bend
        for i in range(count - 1):
            link = points[i + 1] - points[i]
            excess = (link - SPACING * wp.normalize(link)) / wp.max(free[i] + free[i + 1], 1.0)
            points[i] = points[i] + free[i] * excess
            points[i + 1] = points[i + 1] - free[i + 1] * excess
        for k in range(near_rods, near):
            _part_segments(points, free, pairs[k][0], pairs[k][1])
        for k in range(near_rods):
            i, rod, late = pairs[k][0], pairs[k][1], float(step + 1) / steps
            start, end = rods[1, rod, 0] - rods[0, rod, 0], rods[1, rod, 1] - rods[0, rod, 1]
            normal, depth, share = _off_rod(points[i], rods[0, rod, 0] + late * start, rods[0, rod, 1] + late * end)
            if depth > 0.0:
                moved = wp.lerp(start, end, share) / steps
                slide = points[i] - previous[i] - wp.vec3(moved[0], moved[1], moved[2])
                points[i] = points[i] + _contact(normal, depth, slide, _TOOL_FRICTION)
        for i in range(count):
            if free[i] > 0.0 and points[i][2] < RADIUS:
                points[i] = points[i] + _contact(up, RADIUS - points[i][2], points[i] - previous[i], _FLOOR_FRICTION)
