"""Messages over a socket: a fixed prefix, a JSON header, then raw arrays. Every size and every wait is bounded."""

import json
import math
import socket
import struct
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from time import monotonic
from typing import Any

import numpy as np

from robot.errors import MALFORMED, InputError

MAGIC, VERSION = b"SSTP", 1
PREFIX = struct.Struct("!4sHII")  # The magic, the version, and the bytes of the header and of the arrays.
MAX_HEADER_BYTES = 1 << 16
MAX_ARRAY_BYTES = 1 << 27  # Five 3840x2160 images.
SILENCE_S = 30.0  # The longest wait for a message. An idle robot pings more often than this.
_DTYPES = {name: np.dtype(name).newbyteorder("<") for name in ("uint8", "float32", "float64")}


class LinkError(Exception):
    """The connection is of no further use. The message continues a sentence that names the other end."""


@dataclass(frozen=True)
class Message:
    kind: str
    values: Mapping[str, Any] = field(default_factory=dict)
    arrays: Mapping[str, np.ndarray] = field(default_factory=dict)


def send(link: socket.socket, message: Message) -> None:
    listing = {name: (array.dtype.name, array.shape) for name, array in message.arrays.items()}
    header = json.dumps({"kind": message.kind, "values": message.values, "arrays": listing}).encode()
    arrays = [np.ascontiguousarray(array, _DTYPES[array.dtype.name]) for array in message.arrays.values()]
    size = sum(array.nbytes for array in arrays)
    if len(header) > MAX_HEADER_BYTES or size > MAX_ARRAY_BYTES:
        raise LinkError(f"cannot be sent {len(header) + size:,} bytes at once; use smaller images")
    deadline = monotonic() + SILENCE_S
    start = memoryview(PREFIX.pack(MAGIC, VERSION, len(header), size) + header)
    for part in (start, *(array.data for array in arrays if array.size)):
        with _until(link, deadline):
            link.sendall(part)


def receive(
    link: socket.socket, *kinds: str, timeout_s: float = SILENCE_S, max_array_bytes: int = MAX_ARRAY_BYTES
) -> Message:
    """The next message, which must be of one of `kinds` and arrive whole in time. A refusal is raised."""
    deadline = monotonic() + timeout_s
    magic, version, header_size, size = PREFIX.unpack(_fill(link, np.empty(PREFIX.size, np.uint8), deadline).data)
    if magic != MAGIC:
        raise LinkError("does not speak SST's protocol")
    if version != VERSION:
        raise LinkError(f"speaks version {version} of the protocol, not {VERSION}; install the same SST at both ends")
    if header_size > MAX_HEADER_BYTES or size > max_array_bytes:
        raise LinkError(f"announced a message of {header_size + size:,} bytes, which is too large")
    with understanding():
        header = json.loads(_fill(link, np.empty(header_size, np.uint8), deadline).tobytes())
        kind, values = header["kind"], dict(header["values"])
        if kind == "refusal":
            raise LinkError(f"says: {_printable(values['reason'])}")
        listing = {name: (shape, _DTYPES[dtype]) for name, (dtype, shape) in header["arrays"].items()}
        if not all(len(shape) <= 4 and all(type(n) is int and n >= 0 for n in shape) for shape, _ in listing.values()):
            raise ValueError("an array has no valid shape")
        if sum(math.prod(shape) * dtype.itemsize for shape, dtype in listing.values()) != size:
            raise ValueError("the arrays are not of the announced size")
        if kind not in kinds:
            raise ValueError(f"{' or '.join(kinds)} was expected")
        arrays = {name: np.empty(shape, dtype) for name, (shape, dtype) in listing.items()}
    return Message(kind, values, {name: _fill(link, array, deadline) for name, array in arrays.items()})


def refuse(link: socket.socket, reason: str) -> None:
    """The last word on a connection, if the other end still listens."""
    with suppress(LinkError):
        send(link, Message("refusal", {"reason": reason[:2000]}))


@contextmanager
def understanding() -> Iterator[None]:
    """Reports whatever goes wrong in making sense of a message as the sender's fault."""
    try:
        yield
    except (*MALFORMED, InputError) as error:
        raise LinkError(f"sent a malformed message ({_printable(str(error)):.200})") from None


def _printable(text: str) -> str:
    """The other end's words go to a terminal, which must not take them for control codes."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def _fill(link: socket.socket, array: np.ndarray, deadline: float) -> np.ndarray:
    rest = array.reshape(-1).view(np.uint8).data
    while rest:
        with _until(link, deadline):
            count = link.recv_into(rest)
        if not count:
            raise LinkError("closed the connection")
        rest = rest[count:]
    return array


@contextmanager
def _until(link: socket.socket, deadline: float) -> Iterator[None]:
    try:
        if (left_s := deadline - monotonic()) <= 0:
            raise TimeoutError
        link.settimeout(left_s)
        yield
    except TimeoutError:
        raise LinkError("did not answer in time") from None
    except OSError as error:
        raise LinkError(f"closed the connection ({error.strerror})") from None
