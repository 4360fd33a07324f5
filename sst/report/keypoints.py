"""Detected instruments, drawn on their image."""

from typing import Any

import cv2
import numpy as np

_BOX, _VISIBLE, _OCCLUDED, _UNKNOWN = (255, 255, 255), (40, 255, 40), (255, 220, 0), (0, 220, 255)


def draw_tools(image: np.ndarray, tools: list[dict[str, Any]]) -> np.ndarray:
    """`tools` are as `sst-predict keypoints` writes them. Keypoints that are outside are not drawn."""
    picture, unit = image.copy(), max(1, round(max(image.shape) / 640))
    for tool in tools:
        left, top, right, bottom = map(round, tool["box"])
        cv2.rectangle(picture, (left, top), (right, bottom), _BOX, unit)
        corner, title = (max(left, 0) + 2 * unit, max(top, 0) + 11 * unit), f"{tool['class']} {tool['score']:.2f}"
        cv2.putText(picture, title, corner, cv2.FONT_HERSHEY_SIMPLEX, 0.35 * unit, _BOX, unit, cv2.LINE_AA)
        for point in tool["keypoints"].values():
            if point["state"] != "outside":
                colour = {"visible": _VISIBLE, "occluded": _OCCLUDED}.get(point["state"], _UNKNOWN)
                thickness = unit if point["state"] == "occluded" else cv2.FILLED
                cv2.circle(picture, (round(point["x"]), round(point["y"])), 3 * unit, colour, thickness, cv2.LINE_AA)
    return picture
