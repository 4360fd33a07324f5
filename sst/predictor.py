"""A checkpoint, as the control loop's `Predictor`."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import torch

from policies.cuda_graph import Replayed, compile_blocks
from policies.frozen import frozen_copy
from policies.settings import Precision
from robot.allocator import keep_freed_memory
from robot.camera import same_aspect, size_text
from robot.errors import InputError
from robot.interfaces import ActionChunk
from robot.observation import LEFT, Observation
from sst.checkpoint import Checkpoint
from sst.data.features import Extractor, Shot, join_frames, to_device
from sst.data.samples import arm_state, split_arms
from sst.instruments.stereo import SIGHTING
from sst.processes import threads


class PolicyPredictor:
    """Runs on a GPU where there is one. `sst.precision.checked_predictor` chooses a `precision` that does no harm."""

    def __init__(self, checkpoint: Checkpoint, precision: Precision = "float32") -> None:
        keep_freed_memory()
        self.checkpoint, self.precision = checkpoint, precision
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self._extractor = checkpoint.extractor.on(self.device, precision)
        policy, geometry = checkpoint.policy.to(self.device), self._extractor.geometry
        self._policy = frozen_copy(policy, "predict", precision if policy.autocast else "float32")
        self._decode: Callable[..., torch.Tensor] = self._policy.predict
        if self.device.type == "cuda" and geometry and geometry.autocast and precision != "float32":
            compile_blocks(geometry)
            geometry.features = Replayed(geometry.features)  # type: ignore[assignment, method-assign]
            self._decode = Replayed(self._decode)
        self._aside = ThreadPoolExecutor(1)
        self.reset()

    def reset(self) -> None:
        saved = self.checkpoint
        self._policy.reset()
        self._tracker = saved.instruments.tracker(saved.view.size) if saved.instruments else None

    @torch.inference_mode()
    def predict(self, observations: Sequence[Observation]) -> ActionChunk:
        saved, seen = self.checkpoint, observations[-1]
        shots = [self._shot(observation) for observation in self._frames(observations)]
        features = join_frames(self._features(shots), len(shots))
        keypoints = None
        if saved.instruments and self._tracker:
            self._tracker.update(seen.time, features.pop("sightings")[0].numpy().view(SIGHTING))
            features["tools"] = torch.from_numpy(saved.instruments.tokens(self._tracker, saved.arms)[None])
            keypoints = self._tracker.keypoints(saved.view, seen.images[LEFT].rgb.shape[:2])
        batch = {name: to_device(x, self.device) for name, x in features.items()}
        state = saved.state_scaling.normalise(arm_state([seen.arms[name] for name in saved.arms]))
        batch["state"] = to_device(state[None], self.device)
        actions = saved.action_scaling.restore(self._decode(batch).float().cpu().numpy())
        by_arm = dict(zip(saved.arms, split_arms(actions, len(saved.arms))[0], strict=True))
        return ActionChunk(by_arm, saved.codec, saved.rate_hz, keypoints=keypoints)

    def _features(self, shots: Sequence[Shot]) -> dict[str, torch.Tensor]:
        """The small networks gain little from more cores, so on a CPU the keypoints are found beside the geometry."""
        whole, view, cores = self._extractor, self.checkpoint.view, torch.get_num_threads()
        small = whole.instruments and whole.geometry and not whole.geometry.autocast
        if not (small and self.device.type == "cpu" and cores > 1):
            return whole(view, shots)

        @torch.inference_mode()
        def sightings() -> dict[str, torch.Tensor]:
            torch.set_num_threads(cores - cores // 2)
            return Extractor(instruments=whole.instruments)(view, shots)

        with threads(cores // 2):
            found = self._aside.submit(sightings)
            return replace(whole, instruments=None)(view, shots) | found.result()

    def _frames(self, observations: Sequence[Observation]) -> list[Observation]:
        """Those nearest to one step apart, as in training, and then the newest."""
        saved, now = self.checkpoint, observations[-1].time
        times = now - np.arange(saved.model.frames - 1, 0, -1) / saved.rate_hz
        return [
            *(observations[np.argmin([abs(x.time - time) for x in observations])] for time in times),
            observations[-1],
        ]

    def _shot(self, observation: Observation) -> list[np.ndarray]:
        saved = self.checkpoint
        for name, size in saved.wrist_sizes.items():
            image = observation.images.get(name)
            if image is None or not same_aspect(image.rgb.shape[:2], size):
                found = "there is no such camera" if image is None else f"these are {size_text(image.rgb.shape[:2])}"
                raise InputError(
                    f"The policy in {saved.run} reads {size_text(size)} images from {name}, but {found}. "
                    "Use the cameras that it was trained with."
                )
        return [observation.images[name].rgb for name in saved.cameras]
