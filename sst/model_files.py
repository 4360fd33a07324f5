"""A model's versioned JSON and safetensors files."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cv2
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from robot.errors import MALFORMED, InputError
from sst.files import atomic

WEIGHTS = "model.safetensors"
_LEAST_BYTES = 1 << 14  # What even a tiny tensor counts for, since each takes time to make.
_SPARE_BYTES = 4096 * _LEAST_BYTES


def write_tensors(path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> None:
    with writing_tensors(path, tensors, metadata):
        pass


@contextmanager
def writing_tensors(
    path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None
) -> Iterator[Path]:
    """A temporary file with the tensors, which becomes `path` if the block ends well."""
    with atomic(path) as partial:
        try:
            save_file({name: x.detach().cpu().contiguous() for name, x in tensors.items()}, partial, metadata)
        except SafetensorError as error:
            raise InputError(f"{path} cannot be written ({error}). Check the disk's free space.") from None
        yield partial


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Reports whatever goes wrong in making sense of `path` as damage to it."""
    try:
        yield
    except (*MALFORMED, SafetensorError, FileNotFoundError, RuntimeError, cv2.error) as error:
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        raise InputError(f"{path} is missing or damaged ({cause:.200}). Restore it, or train again.") from None


def read_json(path: Path, version: int) -> dict[str, Any]:
    with reading(path):
        values = json.loads(path.read_bytes())
        if values["version"] > version:
            raise InputError(f"{path} has format version {values['version']}; this SST reads {version}. Upgrade SST.")
    return values


@contextmanager
def no_larger_than(weights: Path) -> Iterator[None]:
    """Stops the building of a network that `weights` could not fill, before it has taken the memory."""
    with reading(weights):
        left = weights.stat().st_size + _SPARE_BYTES

    def count(_module: nn.Module, _name: str, parameter: nn.Parameter) -> None:
        nonlocal left
        if (left := left - max(parameter.nbytes, _LEAST_BYTES)) < 0:
            raise ValueError(f"it describes a larger network than {weights.name} holds")

    with nn.modules.module.register_module_parameter_registration_hook(count):
        yield


def load_weights(model: nn.Module, path: Path, without: tuple[str, ...] = ()) -> None:
    """`without` has the prefixes of tensors to leave in the file."""
    with reading(path):
        weights = {name: x for name, x in load_file(path).items() if not name.startswith(without)}
        if not all(x.isfinite().all() for x in weights.values()):
            raise ValueError("some weights are not finite")
        model.load_state_dict(weights)
