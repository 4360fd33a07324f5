"""Ultralytics' YOLOv8n-pose on both eyes, with untrained weights."""

import torch
from clock import Figures, median_ms, pairs, report
from ultralytics import YOLO, __version__


def keypoints() -> Figures:
    """It leaves a core free by default, so it is timed with all of them too. The better time counts."""
    model, frames, threads = YOLO("yolov8n-pose.yaml"), pairs(), torch.get_num_threads()

    def predict() -> None:
        model.predict(list(next(frames)), imgsz=(288, 512), verbose=False)

    default_ms = median_ms(predict)
    torch.set_num_threads(threads)
    return {"keypoints_ms": min(default_ms, median_ms(predict)), "default_ms": default_ms, "version": __version__}


report({"keypoints": keypoints})
