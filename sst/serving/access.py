"""Who may connect: the token, and the challenge by which each end proves that it has it without sending it."""

import hmac
import ipaddress
import os
import secrets
import socket
from pathlib import Path

from robot.errors import InputError
from sst.serving.wire import LinkError, Message, receive, refuse, send, understanding

LOOPBACK, PORT = "127.0.0.1", 8750
TOKEN_VARIABLE = "SST_TOKEN"
HANDSHAKE_S = 10.0
_MIN_TOKEN_BYTES, _MAX_TOKEN_BYTES, _NONCE_BYTES = 16, 1024, 32
_MAKE_ONE = "Make one with `(umask 077; openssl rand -hex 32 > sst.token)` and copy it to both machines."


def read_token(file: Path | None, host: str) -> bytes:
    """From the file, else from the environment. Only loopback may do without one, and its token is then empty."""
    if file:
        with file.open("rb") as stream:
            token = stream.read(_MAX_TOKEN_BYTES + 1)
    elif not (token := os.fsencode(os.environ.get(TOKEN_VARIABLE, ""))):
        if _is_loopback(host):
            return b""
        raise InputError(
            f"{host!r} is not a loopback address, so a token is required, in --token-file or {TOKEN_VARIABLE}. "
            + _MAKE_ONE
        )
    if len(token.strip()) < _MIN_TOKEN_BYTES or len(token) > _MAX_TOKEN_BYTES:
        raise InputError(
            f"The token in {file or TOKEN_VARIABLE} must have {_MIN_TOKEN_BYTES} to {_MAX_TOKEN_BYTES} characters. "
            + _MAKE_ONE
        )
    return token.strip()


def challenge_robot(link: socket.socket, token: bytes) -> None:
    """The server's half. It proves nothing to a stranger."""
    ours = secrets.token_bytes(_NONCE_BYTES)
    send(link, Message("challenge", {"nonce": ours.hex()}))
    theirs, proof = _receive_bytes(link, "response", "nonce", "proof")
    if not hmac.compare_digest(proof, _proof(token, b"robot", ours, theirs)):
        refuse(link, f"The tokens differ. Give both ends the same one, in --token-file or {TOKEN_VARIABLE}.")
        raise LinkError("has another token")
    send(link, Message("welcome", {"proof": _proof(token, b"server", ours, theirs).hex()}))


def challenge_server(link: socket.socket, token: bytes) -> None:
    """The robot's half. Whoever passes for the server gets to move the arms."""
    ours, (theirs,) = secrets.token_bytes(_NONCE_BYTES), _receive_bytes(link, "challenge", "nonce")
    send(link, Message("response", {"nonce": ours.hex(), "proof": _proof(token, b"robot", theirs, ours).hex()}))
    (proof,) = _receive_bytes(link, "welcome", "proof")
    if not hmac.compare_digest(proof, _proof(token, b"server", theirs, ours)):
        raise LinkError("could not prove that it has the token; check the address")


def _proof(token: bytes, role: bytes, server_nonce: bytes, robot_nonce: bytes) -> bytes:
    return hmac.digest(token, b" ".join([role, server_nonce.hex().encode(), robot_nonce.hex().encode()]), "sha256")


def _receive_bytes(link: socket.socket, kind: str, *names: str) -> list[bytes]:
    message = receive(link, kind, timeout_s=HANDSHAKE_S, max_array_bytes=0)
    with understanding():
        return [bytes.fromhex(message.values[name]) for name in names]


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
