"""Opening or making an episode's HDF5 file, ours or another recorder's."""

import io
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py

from robot.errors import InputError

MAX_CHUNK_BYTES = 512 << 20


@contextmanager
def open_hdf5(path: Path, what: str = "an SST episode") -> Iterator[h5py.File]:
    """Whatever goes wrong while reading becomes one error that names the file."""
    if not path.is_file():
        raise InputError(f"{path} is not a file. Check the path.")
    try:
        try:
            file = h5py.File(path, "r")
        except OSError as error:
            if "already open for write" not in str(error):
                raise
            file = h5py.File(path, "r", swmr=True)  # Its recorder was killed. This mode cannot notice truncation.
        with file:
            yield file
    except (OSError, RuntimeError, KeyError, ValueError, TypeError, AttributeError) as error:
        raise InputError(
            f"{path} is truncated, damaged or not {what} ({error}). "
            "Copy it again from its source, or move it out of the dataset."
        ) from error


class _Forbearing(io.FileIO):
    """Keeps its first failure to itself. HDF5 cannot close a file cleanly once it has met one."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        rest = memoryview(data)
        try:
            while rest and not self.failure:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.failure = error
        return len(data)

    def truncate(self, size: int | None = None) -> int:
        try:
            super().truncate(size)
        except OSError as error:
            self.failure = self.failure or error
        return size or 0


@contextmanager
def new_hdf5(path: Path) -> Iterator[h5py.File]:
    """A full disk is one `OSError`, when the block ends."""
    with _Forbearing(path, "w+") as disk:
        try:
            with h5py.File(disk, "w", libver=("v110", "v110"), rdcc_nbytes=0) as file:
                yield file
        finally:
            if disk.failure:
                raise disk.failure


def check_storage(file: h5py.File, path: Path) -> None:
    """Refuse what would be read from elsewhere, or would unpack into a block too large to hold."""
    names: list[str] = []
    file.visit_links(names.append)  # h5py garbles an error that is raised during a visit.
    for name in names:
        item = file[name] if isinstance(file.get(name, getlink=True), h5py.HardLink) else None
        if item is None or (isinstance(item, h5py.Dataset) and (item.external or item.is_virtual)):
            raise InputError(
                f"{path}: {name} is a link, and links are never followed. Store the data in the file itself."
            )
        if getattr(item, "chunks", None) and math.prod(item.chunks) * item.dtype.itemsize > MAX_CHUNK_BYTES:
            raise InputError(
                f"{path}: {name} is stored in chunks of over {MAX_CHUNK_BYTES >> 20} MB. Shrink them with h5repack."
            )
