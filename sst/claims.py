"""A folder for work that the same command resumes."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from robot.errors import InputError
from sst.files import begin_folder


@contextmanager
def claim_folder(out: Path, kind: str, settings: Mapping[str, Any]) -> Iterator[None]:
    """`out` must be new, or hold a `kind` of work with these very settings, which `<kind>.json` records."""
    record = out / f"{kind}.json"
    begin_folder(record, settings)
    try:
        recorded = json.loads(record.read_bytes())
    except ValueError:
        raise InputError(f"{record} is not the record of a {kind}. Choose another --out.") from None
    if recorded != json.loads(json.dumps(settings, default=str)):
        raise InputError(f"{out} holds a {kind} with other settings (see its {record.name}). Choose another --out.")
    try:
        held = FileLock(out / ".lock").acquire(blocking=False)
    except Timeout:
        raise InputError(f"Another {kind} is running in {out}. Wait for it, or choose another --out.") from None
    with held:
        yield
