"""Fill a folder with model-labelled pairs from real recordings."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from robot.calibration_check import calibration_faults
from robot.camera import size_text
from robot.errors import InputError
from robot.eye_alignment import MIN_MATCHES, match_eyes
from robot.stereo_view import StereoView
from sst.data.label_folder import LabelFolder
from sst.data.labeller import Filter, Labeller
from sst.data.stereo_video import Recording
from sst.depth import depth_view
from sst.geometry_files import LoadedGeometry
from sst.progress import progress

_CHECKED_FRAMES = 8


def label_recordings(
    geometry: LoadedGeometry, recordings: Sequence[Recording], out: Path, keep: Filter
) -> dict[str, Any]:
    """Labels the sampled frames that `out` lacks. The counts are of all the sampled frames."""
    by_print = {_fingerprint(recording): recording for recording in recordings}
    folder = LabelFolder(out, {"model": geometry.digest, **asdict(keep)}, by_print.keys())
    labellers = _labellers(geometry, by_print)
    folder.start()
    frames = {f"{key}-{frame:07d}": (key, frame) for key, x in by_print.items() for frame in x.frames}
    missing = [name for name in frames if folder.kept(name) is None]
    for name in progress(missing, "Labelling frames", len(missing)):
        key, frame = frames[name]
        left, right = by_print[key].read(frame)
        try:
            folder.add(name, labellers[key].label(left, right, keep))
        except InputError as error:
            raise InputError(f"{by_print[key].source}, frame {frame}: {error}") from None
    shares = [share for name in frames if (share := folder.kept(name))]
    return {
        "out": str(out),
        "frames": len(frames),
        "new_frames": len(missing),
        "pairs": len(shares),
        "skipped": len(frames) - len(shares),
        "kept_share": float(np.mean(shares)) if shares else None,
        "metric": all(recording.calibration for recording in recordings),
    }


def _calibration_text(recording: Recording) -> str:
    return json.dumps(recording.calibration and recording.calibration.to_json())


def _fingerprint(recording: Recording) -> str:
    """By content, so that it survives a move."""
    digest = hashlib.sha256(f"{recording.length} {_calibration_text(recording)}".encode())
    for frame in (0, recording.length // 2):
        for image in recording.read(frame):
            digest.update(image.tobytes())
    return digest.hexdigest()[:12]


def _labellers(geometry: LoadedGeometry, recordings: dict[str, Recording]) -> dict[str, Labeller]:
    """Recordings of one size and calibration are one set-up, which is checked or aligned once."""
    groups = defaultdict(list)
    for key, recording in recordings.items():
        groups[recording.read(0)[0].shape, _calibration_text(recording)].append(key)
    labellers: dict[str, Labeller] = {}
    for keys in groups.values():
        labellers |= dict.fromkeys(keys, Labeller(geometry, _checked_view(geometry, [recordings[key] for key in keys])))
    return labellers


def _checked_view(geometry: LoadedGeometry, recordings: Sequence[Recording]) -> StereoView:
    source, calibration = recordings[0].source, recordings[0].calibration
    frames = [(recording, frame) for recording in recordings for frame in recording.frames]
    chosen = np.unique(np.linspace(0, len(frames) - 1, _CHECKED_FRAMES).round().astype(int))
    pairs = [frames[index][0].read(frames[index][1]) for index in chosen]
    if pairs[0][0].shape != pairs[0][1].shape:
        sizes = " and ".join(size_text(eye.shape[:2]) for eye in pairs[0])
        raise InputError(f"{source}: the eyes' frames are {sizes}. They must be the same size.")
    if all(np.array_equal(*pair) for pair in pairs):
        raise InputError(f"{source}: both eyes show the same picture. Depth needs one from each eye.")
    if calibration and (faults := calibration_faults(calibration, pairs)):
        raise InputError(f"{source}: {' '.join(faults)}")
    if not calibration and sum(len(match_eyes(*pair)[0]) for pair in pairs) < MIN_MATCHES:
        raise InputError(
            f"{source}: the eyes show too little in common to be aligned. Check that they are the two eyes of one "
            "endoscope, and --eyes for a single video, or give a --calibration."
        )
    return depth_view(geometry, pairs, calibration)
