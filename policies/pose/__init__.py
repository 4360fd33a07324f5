"""Occlusion-aware instrument keypoints (Park et al., MICCAI 2024), on our own network of YOLOv8-pose's design."""
