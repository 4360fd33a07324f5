"""Ultralytics' YOLOv8n-pose on both eyes, with untrained weights."""

from clock import Figures, median_ms, pairs, report
from ultralytics import YOLO, __version__


def keypoints() -> Figures:
    model, frames = YOLO("yolov8n-pose.yaml"), pairs()
    predict_ms = median_ms(lambda: model.predict(list(next(frames)), imgsz=(288, 512), verbose=False))
    return {"keypoints_ms": predict_ms, "version": __version__}


report("ultralytics", {"keypoints": keypoints})
