"""The demo's report: the success rate, rollout videos, what the geometry sees, and the training curves."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from robot.episode import Episode
from robot.episode_file import read_episode
from robot.observation import LEFT, RIGHT
from sst.checkpoint import GEOMETRY
from sst.depth import estimate_depth
from sst.files import atomic
from sst.geometry_files import load_geometry
from sst.report import media
from sst.report.pictures import colour_disparity
from sst.report.templates import render
from sst.training.trainer import HISTORY, History

_VIDEOS_OF_EACH_OUTCOME = 2


def write_report(path: Path, policy: Path, rollouts: Path, result: Mapping[str, Any]) -> None:
    """`result` is that of the trials whose episodes are in `rollouts`."""
    shown = [
        read_episode(rollouts / row["file"])
        for success in (True, False)
        for row in [row for row in result["trials"] if row["success"] == success][:_VIDEOS_OF_EACH_OUTCOME]
    ]
    history = json.loads((policy / HISTORY).read_bytes())
    page = render(
        "demo.html.jinja",
        result=result,
        videos=[_video(episode) for episode in shown],
        depths=_depths(policy, shown[0]),
        curves=media.plot(_curves(history)),
        validation=history["validation"][-1],
    )
    with atomic(path) as partial:
        partial.write_text(page, encoding="utf-8")


def _video(episode: Episode) -> dict[str, Any]:
    frames = [np.hstack([episode.rgb(LEFT, step), episode.rgb(RIGHT, step)]) for step in range(len(episode))]
    address = media.video(frames, episode.info.rate_hz)
    return {"name": episode.source.stem, "success": episode.info.success, "address": address}


def _depths(policy: Path, episode: Episode) -> list[dict[str, Any]]:
    geometry, depths = load_geometry(str(policy / GEOMETRY)), []
    for step in (0, len(episode) // 4, len(episode) - 1):
        left = episode.rgb(LEFT, step)
        estimate = estimate_depth(geometry, left, episode.rgb(RIGHT, step), episode.info.calibration)
        near, far = 1000 * np.nanpercentile(estimate.points[..., 2], (2, 98))
        address = media.picture(np.vstack([left, colour_disparity(estimate.disparity)]))
        depths.append({"time_s": episode.time[step], "near_mm": near, "far_mm": far, "address": address})
    return depths


def _curves(history: History) -> Figure:
    figure = Figure((9.6, 3.0), layout="constrained")
    loss, error = figure.subplots(1, 2)
    for axes, section, name, label in (
        (loss, "loss", "loss", None),
        (error, "validation", "position_error_mm", "policy"),
        (error, "validation", "stand_still_error_mm", "standing still"),
    ):
        rows = [row for row in history[section] if name in row]
        axes.plot([row["step"] for row in rows], [row[name] for row in rows], ".-" if label else "-", label=label)
    loss.set(title="Training loss", xlabel="step", ylim=(0, None))
    error.set(title="Held-out error, 0.5 s ahead", xlabel="step", ylabel="mm", ylim=(0, None))
    error.legend(frameon=False)
    return figure
