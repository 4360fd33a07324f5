"""Results that appear whole or not at all, and never over earlier ones."""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from robot.errors import InputError


def check_empty(out: Path) -> None:
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} already holds something. Give --out a new or empty folder.")


def check_new(record: Path) -> None:
    """Its folder must be empty, but for what a command left that was killed as it wrote this first file."""
    if record.parent.is_dir():
        _partial(record).unlink(missing_ok=True)
    check_empty(record.parent)


def begin_folder(record: Path, values: Mapping[str, Any]) -> None:
    """Unless `record` exists, it becomes the first file of a new or empty folder."""
    if not record.exists():
        check_new(record)
        record.parent.mkdir(parents=True, exist_ok=True)
        write_json(record, values)


def _partial(path: Path) -> Path:
    return path.with_name(f".{path.name}.partial")


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """A temporary path, which becomes `path` if the block ends well."""
    partial = _partial(path)
    try:
        partial.unlink(missing_ok=True)
        partial.touch()
        mode = partial.stat().st_mode
        yield partial
        partial.chmod(mode)  # safetensors makes files that only their owner can read.
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        if error.errno and not error.filename:  # As when the disk is full.
            error.filename = str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, values: Mapping[str, Any]) -> None:
    with atomic(path) as partial:
        partial.write_text(json.dumps(values, indent=1, default=str) + "\n", encoding="utf-8")


def file_digest(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 22):
            digest.update(block)
    return digest.hexdigest()
