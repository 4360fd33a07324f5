"""Run by LeRobot's own interpreter: loads EXPORT, saves all that it gave as OUT/seen.npz, and records it anew."""

import sys
from pathlib import Path

import numpy as np
from lerobot.datasets.lerobot_dataset import LeRobotDataset

export, out = map(Path, sys.argv[1:])
plain = LeRobotDataset("local/export", root=export)
cameras, fps = plain.meta.camera_keys, plain.fps
items = [plain[index] for index in range(len(plain))]
seen = {key: np.stack([np.asarray(item[key]) for item in items]) for key in items[0]}

deltas = {"action": [0, 1 / fps, 2 / fps], cameras[0]: [-2 / fps, 0]}
windows = LeRobotDataset("local/export", root=export, delta_timestamps=deltas, episodes=[1])
for key in (*deltas, "action_is_pad"):
    seen[f"window {key}"] = np.stack([windows[index][key] for index in range(len(windows))])
seen |= {f"mean {key}": statistics["mean"] for key, statistics in plain.meta.stats.items()}
np.savez(out / "seen.npz", **seen)

eyes = [key for key in cameras if "endoscope" in key]
for dtype in ("video", "image"):
    features = {key: plain.features[key] for key in ("observation.state", "action")}
    for key in eyes:
        features[key] = {"dtype": dtype, "shape": plain.features[key]["shape"], "names": plain.features[key]["names"]}
    written = LeRobotDataset.create("local/written", fps, features, out / dtype, use_videos=dtype == "video")
    for item, following in zip(items, [*items[1:], None], strict=True):
        frame = {key: item[key] for key in ("observation.state", "action", "task")}
        written.add_frame(frame | {key: (item[key] * 255).round().byte().permute(1, 2, 0).numpy() for key in eyes})
        if following is None or following["frame_index"] == 0:
            written.save_episode(parallel_encoding=False)
    written.finalize()
