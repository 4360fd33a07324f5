"""The compact policy and the keypoint model as ONNX files. docs/onnx.md describes their inputs and outputs."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from policies.geometry.compact import CompactStereo
from robot.errors import InputError
from sst.checkpoint import DESCRIPTION, Checkpoint, load_checkpoint
from sst.detector import Detector, load_detector
from sst.files import atomic

Tensors = dict[str, Tensor]


class _Policy(nn.Module):
    """From the view's frames and the jaws in radians, to actions in metres and radians."""

    def __init__(self, saved: Checkpoint) -> None:
        super().__init__()
        if not isinstance(saved.geometry, CompactStereo):
            raise InputError(f"{saved.run} is not SST on the compact geometry model, the one policy that is exported.")
        if saved.narrowing:
            raise InputError(
                f"{saved.run} reads four-bit tokens. To export a policy, leave out --model.token-channels."
            )
        self.saved, self.geometry, self.policy = saved, saved.geometry, saved.policy
        frame = torch.zeros(1, *saved.view.size, 3, dtype=torch.uint8)
        self.inputs = {"left": frame, "right": frame.clone(), "jaws": torch.zeros(1, len(saved.state_scaling.mean))}
        if saved.instruments:
            self.inputs["tools"] = torch.zeros(1, len(saved.arms), saved.instruments.width)
        self.facts = {"arms": saved.arms, "codec": saved.codec, "rate_hz": saved.rate_hz, "view": saved.view.to_json()}

    def forward(self, left: Tensor, right: Tensor, jaws: Tensor, tools: Tensor | None = None) -> Tensors:
        state, actions, constant = self.saved.state_scaling, self.saved.action_scaling, jaws.new_tensor
        batch = self.saved.extractor.of_pairs(left, right, constant(self.saved.view.pixel_to_point[None]))
        batch["state"] = (jaws - constant(state.mean)) / constant(state.scale)
        if tools is not None:
            batch["tools"] = tools
        return {"actions": self.policy.predict(batch) * constant(actions.scale) + constant(actions.mean)}


class _Keypoints(nn.Module):
    def __init__(self, detector: Detector, threshold: float) -> None:
        super().__init__()
        self.detector, self.model, self.threshold = detector, detector.model.cpu(), threshold
        self.inputs = {"image": torch.zeros(1, *detector.description.size, 3, dtype=torch.uint8)}
        self.facts = asdict(detector.description.skeleton)

    def forward(self, image: Tensor) -> Tensors:
        [found] = self.model.detect(image, self.threshold)
        return {name: x for name, x in vars(self.detector.meaningful(found)).items() if x is not None}


def export_onnx(model: str, out: Path, threshold: float) -> dict[str, Any]:
    """`model` is a policy's run, or else names a keypoint model."""
    is_policy = (Path(model) / DESCRIPTION).exists()
    graph = _Policy(load_checkpoint(Path(model))) if is_policy else _Keypoints(load_detector(model), threshold)
    inputs = tuple(graph.inputs.values())
    with torch.no_grad():
        outputs = graph.eval()(*inputs)
        program = torch.onnx.export(
            graph, inputs, input_names=list(graph.inputs), output_names=list(outputs), verbose=False
        )
    assert program is not None
    program.model.metadata_props["sst"] = json.dumps(graph.facts)
    out.parent.mkdir(parents=True, exist_ok=True)
    with atomic(out) as partial:
        partial.write_bytes(program.model_proto.SerializeToString())
    return {"out": str(out), "inputs": list(graph.inputs), "outputs": list(outputs)}
