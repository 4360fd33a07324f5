"""The robot's end: a policy in another process, which never keeps the control loop waiting."""

import socket
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from threading import Condition, Thread
from urllib.parse import urlsplit

from robot.errors import InputError
from robot.interfaces import ActionChunk
from robot.observation import Observation
from sst.serving.access import HANDSHAKE_S, PORT, challenge_server, read_token
from sst.serving.messages import pack_observation, unpack_chunk, unpack_description
from sst.serving.private import private_server
from sst.serving.wire import SILENCE_S, LinkError, Message, receive, send

PING_S = 1.0
LOAD_S = 600.0  # A private server may have MASt3R to download.
REPLY_S = 120.0  # Only then is the server given up. The control loop holds for a late answer long before.
_MAX_UNREAD = 8


class RemotePolicy:
    """One request is in flight at a time, and only the newest submission waits for its turn. Thread-safe."""

    def __init__(self, link: socket.socket, name: str, timeout_s: float = SILENCE_S) -> None:
        self.description = unpack_description(receive(link, "description", timeout_s=timeout_s))
        self.failure: str | None = None  # Once set, nothing more will be answered.
        self._link, self._name, self._changed = link, name, Condition()
        self._waiting: Sequence[Observation] | None = None
        self._answers: deque[tuple[ActionChunk, Observation]] = deque(maxlen=_MAX_UNREAD)
        self._must_reset = False
        self._abandoned = False  # Whether the answer to the request in flight is no longer wanted.
        self._thread = Thread(target=self._work, name="policy", daemon=True)
        self._thread.start()

    def reset(self) -> None:
        """No answer to an earlier submission is given out after this."""
        with self._changed:
            self._abandon()
            self._must_reset = True
            self._changed.notify_all()

    def submit(self, observations: Sequence[Observation], now: float) -> None:
        """The observations are read later, on another thread, so their arrays must not be written to."""
        frames = self.description.frames
        with self._changed:
            self._waiting = [*[observations[0]] * frames, *observations][-frames:]
            self._changed.notify_all()

    def unread(self) -> Sequence[ActionChunk]:
        with self._changed:
            return [chunk for chunk, _ in self._answers]

    def poll(self, now: float) -> Iterator[tuple[ActionChunk, Observation]]:
        """The chunks that have arrived, oldest first, each with the observation that it answers."""
        with self._changed:
            answers = list(self._answers)
            self._answers.clear()
        return iter(answers)

    def predict(self, observations: Sequence[Observation], timeout_s: float = REPLY_S) -> ActionChunk:
        """Waits for the answer. Earlier submissions are abandoned."""
        with self._changed:
            self._abandon()
            self.submit(observations, observations[-1].time)
            self._changed.wait_for(lambda: self._answers or self.failure, timeout_s)
            if self._answers:
                return self._answers.pop()[0]
            self._abandon()
        raise InputError(self.failure or f"{self._name} gave no answer in {timeout_s:g} s. Use a faster machine.")

    def close(self) -> None:
        self._fail(f"{self._name} has been disconnected.")
        self._thread.join()

    def _abandon(self) -> None:
        self._waiting, self._abandoned = None, True
        self._answers.clear()

    def _fail(self, reason: str) -> None:
        with self._changed:
            self.failure = self.failure or reason
            self._abandon()
            self._changed.notify_all()
        with suppress(OSError):
            self._link.shutdown(socket.SHUT_RDWR)

    def _work(self) -> None:
        try:
            while not self.failure:
                self._exchange()
        except LinkError as error:
            self._fail(_sentence(self._name, error))
        except Exception as error:  # Such as an image that cannot be decoded. This thread must never die unnoticed.
            self._fail(f"{self._name} could not be sent an observation ({type(error).__name__}: {error}).")

    def _exchange(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._must_reset or self.failure, PING_S)
            reset, self._must_reset, self._abandoned = self._must_reset, False, bool(self.failure)
            seen, self._waiting = (None, self._waiting) if reset else (self._waiting, None)
        if seen is None:
            send(self._link, Message("reset" if reset else "ping"))
            receive(self._link, "done")
            return
        for earlier in seen[:-1]:
            send(self._link, pack_observation(earlier, self.description.cameras, "earlier"))
        send(self._link, pack_observation(seen[-1], self.description.cameras))
        chunk = unpack_chunk(receive(self._link, "chunk", timeout_s=REPLY_S), self.description)
        with self._changed:
            if not self._abandoned:
                self._answers.append((chunk, seen[-1]))
                self._changed.notify_all()


@contextmanager
def open_policy(
    policy: str, token_file: Path | None = None, geometry: str | None = None, precision: str | None = None
) -> Iterator[RemotePolicy]:
    """`policy` is `tcp://host:port`, or a run's folder, for which a private server is started."""
    served = "://" in policy
    if served and (geometry or precision):
        raise InputError(f"{policy} loads its own models. Give --geometry and --precision to `sst-serve` instead.")
    name = f"The policy server at {policy}" if served else "The policy's process"
    with _connect(policy, token_file) if served else private_server(policy, geometry, precision) as link:
        try:
            remote = RemotePolicy(link, name, SILENCE_S if served else LOAD_S)
        except LinkError as error:
            raise InputError(_sentence(name, error)) from None
        with closing(remote):
            yield remote


@contextmanager
def _connect(address: str, token_file: Path | None) -> Iterator[socket.socket]:
    try:
        parts = urlsplit(address)
        host, port = parts.hostname, PORT if parts.port is None else parts.port
        if not host or address.rstrip("/") != f"tcp://{parts.netloc}" or "@" in address:
            raise ValueError(address)
    except ValueError:
        raise InputError(f"{address} is not a policy server's address. Write it as tcp://HOST:PORT.") from None
    token = read_token(token_file, host)
    try:
        link = socket.create_connection((host, port), HANDSHAKE_S)
    except (OSError, UnicodeError) as error:
        raise InputError(f"Cannot reach {address}: {error}. Check that `sst-serve` is running there.") from None
    with link:
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        try:
            challenge_server(link, token)
        except LinkError as error:
            raise InputError(_sentence(f"The policy server at {address}", error)) from None
        yield link


def _sentence(name: str, error: LinkError) -> str:
    return f"{name} {str(error).removesuffix('.')}."
