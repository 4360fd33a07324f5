"""Whether the endoscope moves: from its pose, and from the picture."""

from collections.abc import Iterator

import cv2
import numpy as np

from robot.episode import Episode
from robot.frames import displacement
from robot.observation import LEFT
from sst.data.checks.findings import MOVING_ENDOSCOPE, Finding

MAX_SHIFT = 0.03  # Of the picture's width.
_MAX_TRAVEL_M, _MAX_TURN = 0.002, np.radians(1.5)
_INTERVAL_S = 0.15
_CELLS = (8, 6)  # Each gives one point to follow, so that a tool's sharp edges cannot outvote the tissue.
_MIN_AGREEING, _MIN_CELLS = 0.6, 0.4  # Shares of the points, and of the cells that are not black.
_RENEW_SHIFT = 0.02
_REMEDY = "A policy needs a still endoscope, as it has on the robot. Cut that part out, or record it again."


class PictureShift:
    """Watches the left eye. `shifts[i]` is how far the whole scene is from where it began, in widths, at `time[i]`.

    Frames are compared with a key frame, which is renewed only when it has to be, so a still scene does not drift.
    """

    def __init__(self, episode: Episode) -> None:
        self._stamps = episode.cameras[LEFT].time
        self.time: list[float] = []
        self.shifts: list[float] = []
        self._from_first = np.eye(3)

    def __call__(self, step: int, grey: np.ndarray) -> None:
        if self.time and self._stamps[step] - self.time[-1] < _INTERVAL_S:
            return
        move = self._from_key(grey) if self.time else None
        if move is not None:
            self._from_first = move @ self._key_from_first
        if move is None or _shift(move, grey) > _RENEW_SHIFT:
            self._key: np.ndarray = grey
            self._key_from_first: np.ndarray = self._from_first
            self._points, self._lit_cells = _corners(grey)
        self.time.append(float(self._stamps[step]))
        self.shifts.append(_shift(self._from_first, grey))

    def _from_key(self, grey: np.ndarray) -> np.ndarray | None:
        """The 3x3 shift, turn and zoom that most of the picture agrees on, if any."""
        needed = max(6, _MIN_AGREEING * len(self._points), _MIN_CELLS * self._lit_cells)
        if len(self._points) < needed or grey.shape != self._key.shape:
            return None
        moved, found, _ = cv2.calcOpticalFlowPyrLK(self._key, grey, self._points, None, winSize=(11, 11))  # type: ignore[call-overload]
        found = found.ravel() > 0
        if found.sum() < needed:
            return None
        move, agree = cv2.estimateAffinePartial2D(self._points[found], moved[found], ransacReprojThreshold=0.8)
        return np.vstack([move, (0, 0, 1)]) if move is not None and agree.sum() >= needed else None


def _corners(grey: np.ndarray) -> tuple[np.ndarray, int]:
    """The (N, 2) sharpest corner of each cell that has one, and how many cells are lit. A black border stays put."""
    lit = cv2.erode((grey > 8).astype(np.uint8), np.ones((11, 11), np.uint8), borderValue=(0,))
    sharpness = cv2.cornerMinEigenVal(grey, 5) * lit
    points, cells = [], 0
    for ys in np.array_split(np.arange(grey.shape[0]), _CELLS[1]):
        for xs in np.array_split(np.arange(grey.shape[1]), _CELLS[0]):
            _, best, _, (x, y) = cv2.minMaxLoc(sharpness[ys[0] : ys[-1] + 1, xs[0] : xs[-1] + 1])
            cells += best > 0
            if best > 1e-5:
                points.append((xs[x], ys[y]))
    return np.array(points, np.float32).reshape(-1, 2), cells


def _shift(move: np.ndarray, grey: np.ndarray) -> float:
    height, width = grey.shape
    points = np.array([(x * width, y * height, 1) for x in (0.2, 0.8) for y in (0.2, 0.8)])
    return float(np.linalg.norm(points @ move.T - points, axis=1).mean() / width)


def endoscope_findings(episode: Episode, picture: PictureShift | None) -> Iterator[Finding]:
    """The picture is asked even if the pose is still: set-up joints move the endoscope without changing it."""
    if (poses := episode.endoscope_pose) is not None:
        travel, turn = (np.linalg.norm(x, axis=1) for x in displacement(poses[:1], poses))
        if (moved := (travel > _MAX_TRAVEL_M) | (turn > _MAX_TURN)).any():
            message = (
                f"The endoscope moves by {1000 * travel.max():.1f} mm and {np.degrees(turn.max()):.1f} degrees, "
                f"from about {episode.time[moved.argmax()]:.1f} s. {_REMEDY}"
            )
            yield Finding(MOVING_ENDOSCOPE, message)
            return
    if picture and (moved := np.array(picture.shifts) > MAX_SHIFT).any():
        message = (
            f"The endoscope moves, or else the whole scene does: the picture shifts by {max(picture.shifts):.0%} of "
            f"its width, from about {picture.time[moved.argmax()]:.1f} s. {_REMEDY}"
        )
        yield Finding(MOVING_ENDOSCOPE, message)
