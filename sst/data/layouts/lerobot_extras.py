"""What `sst-data export` adds to a LeRobot dataset, and the reader takes back.

Its features start with `sst.`, since LeRobot's policies take every `observation.` and `action` feature as their own.
The rest is a column of the episode table, so that it cannot come apart from its episode.
"""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from robot.camera import StereoCalibration
from robot.episode import Episode, Hold
from robot.episode_notices import LABEL_LEFT_OUT, NO_POSE_FRAME, Notice
from robot.frames import pose_from_xyz_xyzw, xyz_xyzw_from_pose
from sst.data.layouts.assembly import UNKNOWN
from sst.data.layouts.lerobot_folder import Folder
from sst.data.layouts.lerobot_names import jhu_names
from sst.data.layouts.open_h import STATE

COLUMN, PREFIX = "sst/episode", "sst."
_ENDOSCOPE = f"{PREFIX}endoscope_xyz_xyzw"


def extra_columns(episode: Episode) -> dict[str, np.ndarray]:
    """(T, N) by feature."""
    columns = {}
    for name, arm in episode.arms.items():
        columns[_key(name, "commander")] = arm.commander[:, None].astype(np.int64)
        if arm.joints is not None:
            columns[_key(name, "joints")] = arm.joints.astype(np.float32)
    if episode.endoscope_pose is not None:
        columns[_ENDOSCOPE] = xyz_xyzw_from_pose(episode.endoscope_pose).astype(np.float32)
    return columns


def describe(episode: Episode) -> str:
    """The episode's cell in `COLUMN`. Times count from its first step."""
    info, start = episode.info, float(episode.time[0])
    described = {
        "pose_frame": info.pose_frame,
        "calibration": info.calibration and info.calibration.to_json(),
        "has_setpoints": info.has_setpoints,
        "start_ns": info.start_ns + round(start * 1e9),
        "success": info.success,
        "labels": dict(info.labels),
        "notices": [vars(notice) for notice in info.notices],
        "holds": [{"time": hold.time - start, "reason": hold.reason} for hold in episode.holds],
        "features": list(extra_columns(episode)),  # Those that only other episodes have are zero here.
    }
    return json.dumps(described)


def exported_arms(folder: Folder) -> list[str]:
    """The arms of a dataset that SST exported, in the order of its vectors. Any other has none."""
    names = folder.vectors.get(STATE, [])
    arms = [name.removesuffix("_jaw").upper() for name in names[7::8]]
    as_written = names == [name for arm in arms for name in jhu_names(arm, False)]
    return arms if as_written and all(_key(arm, "commander") in folder.info["features"] for arm in arms) else []


def restore(episode: Episode, row: Mapping[str, Any], columns: Mapping[str, np.ndarray]) -> Episode:
    """Some of LeRobot's editing tools drop `COLUMN`. What the rows themselves hold is then still restored."""
    stored = json.loads(row[COLUMN]) if row.get(COLUMN) else None
    held = (
        {key: columns[key] for key in stored["features"]} if stored else {k: x for k, x in columns.items() if x.any()}
    )
    arms = {
        name: replace(
            arm,
            commander=columns[_key(name, "commander")][:, 0].clip(-1, 255).astype(np.uint8),
            joints=held[_key(name, "joints")].astype(float) if _key(name, "joints") in held else None,
        )
        for name, arm in episode.arms.items()
    }
    endoscope_pose = pose_from_xyz_xyzw(held[_ENDOSCOPE]) if _ENDOSCOPE in held else None
    episode = replace(episode, arms=arms, endoscope_pose=endoscope_pose)
    if not stored:
        differ = all((arm.setpoint_pose != arm.measured_pose).any() for arm in arms.values())
        lost = Notice(LABEL_LEFT_OUT, f"Its labels, outcome and calibration were lost with the column {COLUMN}.")
        info = replace(episode.info, has_setpoints=differ, notices=(*episode.info.notices, lost))
        return replace(episode, info=info)
    pose_frame = str(stored["pose_frame"]) if episode.info.pose_frame == UNKNOWN else episode.info.pose_frame
    notices = dict.fromkeys([*(Notice(**notice) for notice in stored["notices"]), *episode.info.notices])
    info = replace(
        episode.info,
        pose_frame=pose_frame,
        calibration=StereoCalibration.from_json(stored["calibration"]) if stored["calibration"] else None,
        has_setpoints=bool(stored["has_setpoints"]),
        start_ns=int(stored["start_ns"]),
        success=None if stored["success"] is None else bool(stored["success"]),
        labels={name: str(value) for name, value in stored["labels"].items()},
        notices=tuple(x for x in notices if x.kind != NO_POSE_FRAME or pose_frame == UNKNOWN),
    )
    return replace(episode, info=info, holds=tuple(Hold(float(x["time"]), str(x["reason"])) for x in stored["holds"]))


def _key(arm: str, what: str) -> str:
    return f"{PREFIX}{arm.lower()}.{what}"
