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
_MIN_AGREEING, _MIN_CELLS = 0.5, 0.4  # Shares of the points, and of the cells that are not black.
_MIN_POINTS = 10
_NOISE_SHIFT, _RENEW_SHIFT = 0.005, 0.02
_REMEDY = "A policy needs a still endoscope, as it has on the robot. Cut that part out, or record it again."


class PictureShift:
    """Watches the left eye. `shifts[i]` is how far the whole scene is from where it began, in widths, at `time[i]`.

    Frames are compared with a key frame, which is renewed only when it has to be, so a still scene does not drift.
    """

    def __init__(self, episode: Episode) -> None:
        self._stamps = episode.cameras[LEFT].time
        self.time: list[float] = []
        self.shifts: list[float] = []
        self._key_from_first, self._from_key = np.eye(3), np.eye(3)

    def __call__(self, step: int, grey: np.ndarray) -> None:
        if not self.time:
            self._last: np.ndarray = grey
            self._renew_key()
        elif self._stamps[step] - self.time[-1] < _INTERVAL_S:
            return
        move = None if _shift(self._from_key, grey) > _RENEW_SHIFT else self._follow(grey)
        if move is None:
            self._renew_key()
            move = self._follow(grey)
        self._last, self._from_key = grey, np.eye(3) if move is None else move
        self.time.append(float(self._stamps[step]))
        self.shifts.append(_shift(self._from_key @ self._key_from_first, grey))

    def _renew_key(self) -> None:
        if _shift(self._from_key, self._last) > _NOISE_SHIFT:
            self._key_from_first = self._from_key @ self._key_from_first
        self._key, (self._points, self._lit_cells) = self._last, _corners(self._last)

    def _follow(self, grey: np.ndarray) -> np.ndarray | None:
        """The 3x3 shift, turn and zoom from the key frame that most of the picture agrees on, if any."""
        key, every = self._key, self._points
        share = max(_MIN_AGREEING, _MIN_CELLS * self._lit_cells / max(len(every), 1))
        for guess in _guesses(key, grey) if grey.shape == key.shape else ():
            points = every[((every + guess > 0) & (every + guess < grey.shape[::-1])).all(axis=1)]
            if len(points) < (needed := max(_MIN_POINTS, share * len(points))):
                continue
            moved, found, _ = cv2.calcOpticalFlowPyrLK(
                key, grey, points, points + guess, winSize=(11, 11), maxLevel=1, flags=cv2.OPTFLOW_USE_INITIAL_FLOW
            )
            if (kept := found.ravel() > 0).sum() >= needed:
                move, agree = cv2.estimateAffinePartial2D(points[kept], moved[kept], ransacReprojThreshold=0.8)
                if move is not None and agree.sum() >= needed:
                    return np.vstack([move, (0, 0, 1)])
        return None


def _guesses(key: np.ndarray, grey: np.ndarray) -> Iterator[np.ndarray]:
    """No shift; then, for a knock too large to follow, the shift that best lines the two pictures up."""
    yield np.zeros(2, np.float32)
    window = cv2.createHanningWindow(grey.shape[::-1], cv2.CV_32F)
    # Clipping the detail stops a tool's edges and glints, which move on their own, from deciding.
    details = ((x - cv2.blur(x, (7, 7))).clip(-3, 3) for x in (key.astype(np.float32), grey.astype(np.float32)))
    yield np.array(cv2.phaseCorrelate(next(details), next(details), window)[0], np.float32)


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
