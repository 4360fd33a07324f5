"""A run's folder: who may write to it, and whether a command continues the run that is there."""

import json
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, fields, is_dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from robot.errors import InputError
from sst import processes
from sst.files import write_json
from sst.model_files import read_json, reading
from sst.progress import note
from sst.settings import RunSettings

VERSION = 1
RECORD = "run.json"
RESUME = "resume.safetensors"
_FIRST_FILES = {".lock", f".{RECORD}.partial"}
# These may change on resuming: inputs are compared by content, and the rest affect the weights by rounding at most.
_FREE = {"data", "real", "geometry", "calibration", "out", "cache", "config", "json", "save_every"}
_FREE |= {"pose", "loaders", "gradient_checkpointing"}


def is_finished(folder: Path) -> bool:
    return (folder / RECORD).exists() and bool(read_json(folder / RECORD, VERSION).get("finished"))


def check_unused(folder: Path) -> None:
    """Refuse a folder that holds anything but an unfinished run."""
    if is_finished(folder):
        raise InputError(f"{folder} holds a finished run. Choose another --out, or delete it to train again.")
    if (folder / RECORD).exists():
        return
    if folder.exists() and (folder.is_file() or {file.name for file in folder.iterdir()} - _FIRST_FILES):
        raise InputError(f"{folder} is in use, and is not a training run. Choose a new or empty folder for --out.")


def check_saved(folder: Path, description: str, trains: str) -> None:
    """For those who load a run: it must be of the right kind and have a save, and is remarked on if unfinished."""
    if not (folder / RECORD).exists():
        return
    record = read_json(folder / RECORD, VERSION)
    if record.get("trains") != trains:
        raise InputError(f"{folder} is a run of `sst-train {record.get('trains')}`. Name a {trains} run instead.")
    if record.get("finished"):
        return
    if not (folder / description).exists():
        raise InputError(f"{folder} has no saved model yet. Run its `sst-train` command again to finish it.")
    note(f"{folder} has not finished training; using its latest save.")


@contextmanager
def claim(settings: RunSettings, inputs: Mapping[str, str]) -> Iterator[dict[str, float]]:
    """Hold the folder for this run, and mark it finished if the block ends well. `inputs` are digests, by name.

    What the block adds to the dictionary that it is given goes into the finished record.
    """
    processes.wait_for_all()
    with ExitStack() as stack:
        outcome = stack.enter_context(_held(settings, inputs)) if processes.is_first() else {}
        processes.wait_for_all()
        yield outcome


@contextmanager
def _held(settings: RunSettings, inputs: Mapping[str, str]) -> Iterator[dict[str, float]]:
    folder = settings.out
    check_unused(folder)
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(f"Another run is training in {folder}. Wait for it, or choose another --out.") from None
    try:
        check_unused(folder)
        values = json.loads(json.dumps(asdict(settings), default=str))
        record = {"version": VERSION, "trains": settings.trains, "settings": values, "inputs": dict(inputs)}
        if (folder / RESUME).exists():
            _check_same(folder, settings, record)
        write_json(folder / RECORD, record)
        outcome: dict[str, float] = {}
        yield outcome
        write_json(folder / RECORD, record | outcome | {"finished": True})
        (folder / RESUME).unlink()
    finally:
        lock.release()


def _changes(settings: Any, before: Mapping[str, Any], now: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    """A setting that is newer than the record counts as having had its default."""
    for field in fields(settings):
        name, value = prefix + field.name, now[field.name]
        was = before.get(field.name, json.loads(json.dumps(field.default, default=str)))
        if is_dataclass(group := getattr(settings, field.name)):
            yield from _changes(group, before.get(field.name, {}), value, f"{name}.")
        elif name not in _FREE and was != value:
            yield f"{name} was {was} and is now {value}"


def _check_same(folder: Path, settings: RunSettings, record: Mapping[str, Any]) -> None:
    saved = read_json(folder / RECORD, VERSION)
    with reading(folder / RECORD):
        changes, inputs = list(_changes(settings, dict(saved["settings"]), record["settings"])), dict(saved["inputs"])
    changes += [f"the {name} changed" for name, digest in record["inputs"].items() if inputs.get(name) != digest]
    if changes:
        raise InputError(
            f"{folder} holds a different unfinished run: {'; '.join(changes)}. "
            f"Repeat the settings in its {RECORD} to resume it, or choose another --out."
        )
