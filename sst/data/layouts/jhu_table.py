"""The `ee_csv.csv` that all of JHU's layouts share: its arms, and the times of its rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from robot import episode_notices as kinds
from robot.episode import CameraTrack, Episode, FrameSelection
from robot.episode_notices import Notice, RecordingError
from robot.frames import pose_from_xyz_xyzw
from robot.observation import LEFT, RIGHT
from sst.data.layouts.assembly import MAX_REACH_M, About, ArmColumns, chosen_arms, make_episode, usual_period
from sst.data.layouts.streams import MAX_STEP_BACK_S
from sst.data.layouts.vectors import metres, radians
from sst.data.reading import ReadSettings
from sst.data.table import Table

ARMS = ("PSM1", "PSM2", "PSM3")
CAMERA_COLUMN = "camera_source"
CUTTING_ROWS = 10  # SRT-H appends this many jaw-closing rows, without images, that repeat the last stamp.
_MAX_STALL_ROWS, _MAX_PAUSE_S = 15, 60.0


class Kinematics:
    """A table's rows, in metres and radians. `notices` grows as the episode is read."""

    def __init__(self, path: Path, settings: ReadSettings) -> None:
        self.table = table = Table(path, "timestamp", r"(psm\d|ecm)_(pose|sp|jaw|js)", [CAMERA_COLUMN])
        if len(table) < 2:
            raise RecordingError(f"{path} has {len(table)} rows, too few for an episode. Move this episode elsewhere.")
        self.settings = settings
        self.notices: list[Notice] = []
        self.stamps = table.integers("timestamp")
        self.arms = {name: self._arm(name.lower()) for name in self._present_arms()}
        self.endoscope_pose = self._poses("ecm_pose") if table.filled(_pose_columns("ecm_pose")) else None

    def episode_by_row(self, about: About, frames: Mapping[str, Sequence[bytes]]) -> Episode:
        """Row i belongs to frame i. A wrist camera with another number of frames than the eyes is left out."""
        rows, stamps = len(self.table), self.stamps
        counts = {eye: len(frames[eye]) for eye in (LEFT, RIGHT) if frames.get(eye)}
        imaged = max(counts.values(), default=rows)
        fits = imaged > 1 and 0 <= rows - imaged <= CUTTING_ROWS and (stamps[imaged:] == stamps[imaged - 1]).all()
        if not fits or len(set(counts.values())) > 1:
            found = " and ".join(f"{count} {eye}" for eye, count in counts.items())
            raise RecordingError(
                f"{self.table.path} has {rows} rows, for {found} images. Each row needs both: restore what is "
                "missing, or move this episode elsewhere.",
                kinds.UNPAIRED,
            )
        time, rate_hz = self._times(imaged)
        self.note_cutting_rows(rows - imaged)
        cameras = {}
        for name, images in frames.items():
            if len(images) == imaged:
                cameras[name] = CameraTrack(FrameSelection(images, np.minimum(np.arange(rows), imaged - 1)), time)
            elif images:
                self.leave_out_wrist(f"{name} has {len(images)} images, and each eye has {imaged}.")
        return make_episode(
            replace(about, notices=[*about.notices, *self.notices]),
            self.settings,
            time,
            self.arms,
            cameras,
            start_ns=int(stamps[0]),
            rate_hz=rate_hz,
            endoscope_pose=self.endoscope_pose,
        )

    def leave_out_wrist(self, cause: object) -> None:
        self.notices.append(Notice(kinds.CAMERA_LEFT_OUT, f"Leaving out a wrist camera. {cause}"))

    def note_cutting_rows(self, count: int) -> None:
        if count:
            message = f"Its last {count} rows have no images, like SRT-H's cuts. They are kept, with the last frame."
            self.notices.append(Notice(kinds.ROWS_WITHOUT_IMAGES, message))

    def _times(self, imaged: int) -> tuple[np.ndarray, float]:
        """Increasing seconds for every row, and the rate. Rows whose stamps do not advance are spaced evenly."""
        table, seconds = self.table, (self.stamps[:imaged] - self.stamps[0]) / 1e9
        ahead = np.append(1.0, seconds[1:] - np.maximum.accumulate(seconds)[:-1])
        stepped = "the timestamp steps back. Rows must stay in their recorded order."
        table.require(ahead > -MAX_STEP_BACK_S, stepped, kinds.STAMPS_STEP_BACK)
        leapt = f"the timestamp leaps over {_MAX_PAUSE_S:.0f} s. It is wrong, or was rounded."
        table.require(ahead < _MAX_PAUSE_S, leapt, kinds.STAMPS)
        rows = np.flatnonzero(ahead > 0)
        stalls = np.diff(rows, append=imaged) - 1
        if stalls.max() > min(_MAX_STALL_ROWS, imaged / 2):
            raise table.error(
                rows[stalls.argmax()],
                f"the timestamp does not advance over the next {stalls.max()} rows. It must be whole nanoseconds, "
                "which a spreadsheet rounds to the likes of 1.7E+18: use the recorder's own file.",
                kinds.STAMPS,
            )
        for kind, faulty, what in (
            (kinds.STAMPS_STEP_BACK, ahead < 0, "step back"),
            (kinds.STAMPS_REPEAT, ahead == 0, "repeat"),
        ):
            if faulty.any():
                where = f"{faulty.sum()} rows of {table.path.name}, first on line {table.lines[faulty.argmax()]}"
                self.notices.append(Notice(kind, f"Stamps {what} in {where}. Those rows are spaced evenly."))
        period = usual_period(table.path, np.interp(np.arange(rows[-1] + 1), rows, seconds[rows]))
        every_row = np.arange(len(table))
        time = np.interp(every_row, rows, seconds[rows]) + period * np.maximum(every_row - rows[-1], 0)
        return time, round(1 / period, 2)

    def _present_arms(self) -> list[str]:
        named = {arm: columns for arm in ARMS if any(map(self.table.__contains__, columns := _measured(arm)))}
        present = {arm: columns for arm, columns in named.items() if self.table.filled(columns)}
        if not present:
            raise RecordingError(
                f"{self.table.path} has no arm's poses, in columns such as 'psm1_pose.position.x'.", kinds.NO_ARMS
            )
        for arm in sorted(named.keys() - present.keys()):
            self.notices.append(Notice(kinds.ARM_LEFT_OUT, f"Leaving out {arm}: its poses are all blank or zero."))
        return list(chosen_arms(self.table.path, present, self.settings))

    def _arm(self, arm: str) -> ArmColumns:
        joints = None
        if self.table.filled(columns := [f"{arm}_js[{i}]" for i in range(6)]):
            values = self.table.numbers(columns)
            joints = np.where(np.arange(6) == 2, metres(values, self.settings), radians(values, self.settings))
        return ArmColumns(
            self._poses(f"{arm}_pose"),
            self._poses(f"{arm}_sp") if self.table.filled(_pose_columns(f"{arm}_sp")) else None,
            self._jaws(f"{arm}_jaw"),
            self._jaws(f"{arm}_jaw_sp"),
            joints,
        )

    def _poses(self, name: str) -> np.ndarray:
        values = self.table.numbers(_pose_columns(name))
        values[:, :3] = metres(values[:, :3], self.settings)
        self.table.require(
            np.abs(values[:, :3]).max(axis=1) < MAX_REACH_M,
            f"{name}.position is over {MAX_REACH_M:.0f} m away. Positions are metres, not millimetres, unless you "
            "give --read.length-unit mm.",
            kinds.UNITS,
        )
        self.table.require(
            np.abs(np.linalg.norm(values[:, 3:], axis=1) - 1) < 0.02,
            f"{name}.orientation is not a unit quaternion. Zeros mean that no pose was being reported.",
        )
        return pose_from_xyz_xyzw(values)

    def _jaws(self, name: str) -> np.ndarray | None:
        if self.table.blank(name):
            return None
        jaws = radians(self.table.numbers([name])[:, 0], self.settings)
        self.table.require(
            np.abs(jaws) < np.pi,
            f"{name} is beyond any jaw's opening. Angles are radians, not degrees, unless you give "
            "--read.angle-unit deg.",
            kinds.UNITS,
        )
        return jaws


def _measured(arm: str) -> list[str]:
    return _pose_columns(f"{arm.lower()}_pose")


def _pose_columns(name: str) -> list[str]:
    return [f"{name}.position.{axis}" for axis in "xyz"] + [f"{name}.orientation.{axis}" for axis in "xyzw"]
