"""How a curve winds round a line, and whether it is knotted. Curves are (N, 3) points."""

import numpy as np

from robot.frames import rotation_from_vector

# Crossings are counted as seen from a direction that nothing in a scene lines up with.
_ASKEW = rotation_from_vector((0.4137, 0.7253, 0.1931))


def turns(curve: np.ndarray, origin: np.ndarray, axis: np.ndarray) -> np.ndarray:
    """(N - 1,): the share of a right-handed turn that each segment makes round a line. `axis` is a unit vector."""
    spokes = np.cross(axis, curve - origin)
    sines, cosines = np.cross(spokes[:-1], spokes[1:]) @ axis, (spokes[:-1] * spokes[1:]).sum(1)
    return np.arctan2(sines, cosines) / (2 * np.pi)


def turns_round_rod(curve: np.ndarray, tip: np.ndarray, axis: np.ndarray) -> float:
    """Round a rod that points along `axis` and ends at `tip`. What passes beyond the tip does not count."""
    beside = (curve - tip) @ axis < 0
    return float(turns(curve, tip, axis)[beside[:-1] & beside[1:]].sum())


def closed(curve: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """A loop that adds no tangle: both ends go straight out from `centre`, and meet far outside the curve."""
    outwards = curve[[-1, 0]] - centre
    outwards /= np.linalg.norm(outwards, axis=1, keepdims=True)
    square_to_both = np.linalg.svd(outwards)[2][-1]
    far = 4 * np.linalg.norm(curve - centre, axis=1).max()
    return np.vstack([curve, centre + far * np.array([outwards[0], square_to_both, outwards[1]])])


def determinant(loop: np.ndarray) -> int:
    """The knot determinant of a closed curve: 1 for no knot, 3 for an overhand, 5 for a figure of eight."""
    starts = loop @ _ASKEW
    steps = np.roll(starts, -1, 0) - starts
    first, second = np.triu_indices(len(loop), 2)
    apart = second - first < len(loop) - 1
    first, second = first[apart], second[apart]

    def cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return a[:, 0] * b[:, 1] - a[:, 1] * b[:, 0]

    gaps = starts[second] - starts[first]
    with np.errstate(divide="ignore", invalid="ignore"):  # Parallel segments do not cross.
        shares = np.array([cross(gaps, steps[second]), cross(gaps, steps[first])]) / cross(steps[first], steps[second])
    crossing = ((shares >= 0) & (shares < 1)).all(0)
    segments, shares = np.array([first, second])[:, crossing], shares[:, crossing]
    count = int(crossing.sum())
    if count < 3:
        return 1

    heights = starts[segments, 2] + shares * steps[segments, 2]
    under, over = np.take_along_axis(segments + shares, heights.argsort(0), 0)
    # An arc runs from one underpass to the next. At each, twice the arc above equals the two that end below it.
    order, arcs = under.argsort(), np.eye(count)
    colouring = 2 * arcs[np.searchsorted(under[order], over[order]) % count] - arcs - np.roll(arcs, -1, 0)
    return round(abs(np.linalg.det(colouring[1:, 1:])))


def knotted_within(curve: np.ndarray, middle: int, radius: float) -> bool:
    """Whether an open curve holds a knot that lies wholly within `radius` of its point number `middle`.

    Both ends must lie outside that ball. The stretch inside it must be knotted, which a loose knot's is not, and so
    must the whole curve, which it is not while only a bight has been drawn through.
    """
    centre = curve[middle]
    outside = np.flatnonzero(np.linalg.norm(curve - centre, axis=1) > radius)
    if not {0, len(curve) - 1} <= set(outside):
        return False
    core = curve[outside[outside < middle][-1] : outside[outside > middle][0] + 1]
    return all(determinant(closed(part, centre)) > 1 for part in (core, curve))
