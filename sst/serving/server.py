"""Serves any `Predictor`, to one robot at a time."""

import socket
import traceback
from contextlib import suppress
from queue import SimpleQueue
from threading import Event, Lock, Semaphore, Thread

from robot.errors import InputError
from robot.interfaces import Predictor
from sst.progress import note
from sst.serving.access import challenge_robot
from sst.serving.description import PolicyDescription
from sst.serving.messages import pack_chunk, pack_description, unpack_observation
from sst.serving.wire import LinkError, Message, receive, refuse, send

MAX_CALLERS = 32  # Connections that are yet to be admitted or turned away.
HANDOVER_S = 2.0  # A robot that reconnects may arrive before its old connection is seen to have closed.
_WAKE_S = 0.5  # Not every system ends an `accept` when its socket is shut down.


def answer(link: socket.socket, predictor: Predictor, description: PolicyDescription) -> str:
    """Serve one trusted robot until the connection ends, and say what the robot did to end it."""
    try:
        predictor.reset()
        send(link, pack_description(description))
        first, *rest = ["earlier"] * (description.frames - 1) + ["observation"]
        while True:
            request, reply = receive(link, first, "reset", "ping"), Message("done")
            if request.kind == first:
                frames = [request, *(receive(link, kind) for kind in rest)]
                reply = pack_chunk(predictor.predict([unpack_observation(frame, description) for frame in frames]))
            elif request.kind == "reset":
                predictor.reset()
            send(link, reply)
    except LinkError as error:
        refuse(link, f"The robot {error}.")
        return str(error)
    except InputError as error:
        refuse(link, str(error))
        return f"was refused: {error}"
    except Exception:
        traceback.print_exc()
        refuse(link, "The policy failed. The cause is in the server's log.")
        return "was dropped, because the policy failed"


class Server:
    """Listens from the moment it is made. `token` is from `access.read_token`, and port 0 takes any free one."""

    def __init__(self, host: str, port: int, token: bytes) -> None:
        ipv6 = ":" in host
        try:
            self._listener = socket.create_server((host, port), family=socket.AF_INET6 if ipv6 else socket.AF_INET)
        except (OSError, TypeError) as error:
            raise InputError(f"Cannot listen on {host}, port {port}: {error}. Try another --host or --port.") from None
        host, port = self._listener.getsockname()[:2]
        self.address = f"tcp://[{host}]:{port}" if ipv6 else f"tcp://{host}:{port}"
        self._listener.settimeout(_WAKE_S)
        self._closing, self._accepting = Event(), Lock()
        self._token, self._busy, self._callers = token, Lock(), Semaphore(MAX_CALLERS)
        self._admitted: SimpleQueue[tuple[socket.socket, str] | None] = SimpleQueue()

    def serve(self, predictor: Predictor, description: PolicyDescription) -> None:
        """Until `close`. The predictor runs on the calling thread, which no caller without the token can delay."""
        Thread(target=self._accept, daemon=True).start()
        for link, peer in iter(self._admitted.get, None):
            with link:
                note(f"The robot at {peer} is connected.")
                note(f"The robot at {peer} {answer(link, predictor, description)}.")
            self._busy.release()

    def close(self) -> None:
        """Admit no more robots."""
        self._closing.set()
        self._admitted.put(None)
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        with self._accepting:  # A late `accept` would listen to whichever socket took this one's number.
            self._listener.close()

    def _accept(self) -> None:
        while not self._closing.is_set():
            with suppress(OSError):
                with self._accepting:
                    link, (peer, *_) = self._listener.accept()
                link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                if self._callers.acquire(blocking=False):
                    Thread(target=self._admit, args=(link, peer), daemon=True).start()
                else:
                    with link:
                        refuse(link, "Too many connections are waiting. Try again shortly.")

    def _admit(self, link: socket.socket, peer: str) -> None:
        try:
            challenge_robot(link, self._token)
            if not self._busy.acquire(timeout=HANDOVER_S):
                refuse(link, "Another robot is using this policy. Stop that one, or start a server on another --port.")
                raise LinkError("came while another robot was connected")
            self._admitted.put((link, peer))
        except LinkError as error:
            link.close()
            note(f"Turned away {peer}, which {error}.")
        finally:
            self._callers.release()
