"""Descriptions, observations and action chunks, to messages and back. What comes in is checked."""

from collections.abc import Collection
from dataclasses import fields
from typing import Any, get_type_hints

import numpy as np

from robot.interfaces import ActionChunk
from robot.keypoints import ToolKeypoints
from robot.observation import LEFT, RIGHT, ArmState, Commander, Image, Observation
from robot.safety import Limits
from sst.serving.description import PolicyDescription
from sst.serving.wire import Message, understanding
from sst.typed import build

_FACTS = [field.name for field in fields(PolicyDescription) if field.name not in ("limits", "start_images")]


def pack_description(description: PolicyDescription) -> Message:
    values = {name: getattr(description, name) for name in _FACTS} | {"limits": description.limits.to_json()}
    return Message("description", values, description.start_images)


def unpack_description(message: Message) -> PolicyDescription:
    kinds = get_type_hints(PolicyDescription)
    with understanding():
        values = {"frames": 1, **message.values}
        facts: dict[str, Any] = {name: build(kinds[name], values[name], name) for name in _FACTS}
        images = {eye: _rgb(message.arrays[eye]) for eye in (LEFT, RIGHT)}
        return PolicyDescription(**facts, limits=Limits.from_json(message.values["limits"]), start_images=images)


def pack_observation(observation: Observation, cameras: Collection[str], kind: str = "observation") -> Message:
    """Images go uncompressed, so that the policy sees exactly the robot's pixels."""
    values = {
        "time": float(observation.time),
        "image_times": {name: float(observation.images[name].time) for name in cameras},
        "endoscope_pose": _listed(observation.endoscope_pose),
        "arms": {
            name: {
                "poses": _listed([arm.measured_pose, arm.setpoint_pose]),
                "jaws": _listed([arm.measured_jaw, arm.setpoint_jaw]),
                "joints": _listed(arm.joints),
                "commander": int(arm.commander),
            }
            for name, arm in observation.arms.items()
        },
    }
    return Message(kind, values, {name: observation.images[name].rgb for name in cameras})


def unpack_observation(message: Message, description: PolicyDescription) -> Observation:
    values = message.values
    with understanding():
        times, endoscope = values["image_times"], values["endoscope_pose"]
        images = {name: Image(_rgb(message.arrays[name]), float(times[name])) for name in description.cameras}
        arms = {name: _arm(arm) for name, arm in values["arms"].items()}
        if not arms.keys() >= set(description.arms):
            raise ValueError(f"the policy needs the state of {', '.join(description.arms)}")
        return Observation(float(values["time"]), images, arms, None if endoscope is None else _shaped(endoscope, 4, 4))


def pack_chunk(chunk: ActionChunk) -> Message:
    values: dict[str, Any] = {"codec": chunk.codec, "rate_hz": float(chunk.rate_hz), "commander": int(chunk.commander)}
    if chunk.keypoints is not None:
        values["keypoints"] = {
            arm: {"names": t.names, "tip": t.tip, "pixels": _listed(t.pixels), "visibility": _listed(t.visibility)}
            for arm, t in chunk.keypoints.items()
        }
    return Message("chunk", values, {arm: np.asarray(actions, float) for arm, actions in chunk.actions.items()})


def unpack_chunk(message: Message, description: PolicyDescription) -> ActionChunk:
    """Misshapen or non-finite actions get through: the control loop judges them, as it does a local policy's."""
    values = message.values
    with understanding():
        if not message.arrays.keys() <= set(description.arms):
            raise ValueError(f"the policy may move only {', '.join(description.arms)}")
        keypoints = {arm: _tool(tool) for arm, tool in values.get("keypoints", {}).items()}
        return ActionChunk(
            message.arrays,
            str(values["codec"]),
            float(values["rate_hz"]),
            Commander(values["commander"]),
            keypoints if description.gives_keypoints or "keypoints" in values else None,
        )


def _arm(values: dict[str, Any]) -> ArmState:
    (measured, setpoint), (measured_jaw, setpoint_jaw) = _shaped(values["poses"], 2, 4, 4), map(float, values["jaws"])
    joints = None if values["joints"] is None else _shaped(values["joints"], -1)
    return ArmState(measured, setpoint, measured_jaw, setpoint_jaw, joints, Commander(values["commander"]))


def _tool(values: dict[str, Any]) -> ToolKeypoints:
    pixels, visibility = np.array(values["pixels"], float), np.array(values["visibility"], float)
    return ToolKeypoints(tuple(map(str, values["names"])), pixels, visibility, values["tip"])


def _rgb(array: np.ndarray) -> np.ndarray:
    if array.dtype != np.uint8 or array.shape[2:] != (3,) or not array.size:
        raise ValueError("an image is not 8-bit RGB")
    return array


def _listed(numbers: Any) -> Any:
    return None if numbers is None else np.asarray(numbers, float).tolist()


def _shaped(numbers: Any, *shape: int) -> np.ndarray:
    return np.array(numbers, float).reshape(shape)
