"""Versioned JSON and safetensors files, which appear whole or not at all."""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from robot.errors import InputError

WEIGHTS = "model.safetensors"


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """A temporary path, which becomes `path` if the block ends well."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        partial.unlink(missing_ok=True)
        partial.touch()
        mode = partial.stat().st_mode
        yield partial
        partial.chmod(mode)  # safetensors makes files that only their owner can read.
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, values: Mapping[str, Any]) -> None:
    with atomic(path) as partial:
        partial.write_text(json.dumps(values, indent=1, default=str) + "\n", encoding="utf-8")


def write_tensors(path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> None:
    with atomic(path) as partial:
        try:
            save_file({name: x.detach().cpu().contiguous() for name, x in tensors.items()}, partial, metadata)
        except SafetensorError as error:
            raise InputError(f"{path} cannot be written ({error}). Check the disk's free space.") from None


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Reports whatever goes wrong in making sense of `path` as damage to it."""
    try:
        yield
    except (SafetensorError, FileNotFoundError, LookupError, ValueError, TypeError, RuntimeError) as error:
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        raise InputError(f"{path} is missing or damaged ({cause:.200}). Restore it, or train again.") from None


def read_json(path: Path, version: int) -> dict[str, Any]:
    with reading(path):
        values = json.loads(path.read_bytes())
        if values["version"] > version:
            raise InputError(f"{path} has format version {values['version']}; this SST reads {version}. Upgrade SST.")
    return values


def load_weights(model: nn.Module, path: Path) -> None:
    with reading(path):
        weights = load_file(path)
        if not all(x.isfinite().all() for x in weights.values()):
            raise ValueError("some weights are not finite")
        model.load_state_dict(weights)


def file_digest(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 22):
            digest.update(block)
    return digest.hexdigest()
