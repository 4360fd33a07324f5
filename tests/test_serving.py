"""The protocol, the server and the client, around a scripted predictor."""

import json
import socket
from contextlib import contextmanager, suppress
from dataclasses import replace
from queue import Queue
from threading import Event, Thread, current_thread
from time import monotonic

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from robot.errors import InputError
from robot.interfaces import ActionChunk
from robot.keypoints import ToolKeypoints
from robot.observation import ArmState, Commander, Image, Observation
from robot.safety import Limits
from sst.cli.serve import main
from sst.serving import access, client, server, wire
from sst.serving.client import RemotePolicy, open_policy
from sst.serving.description import PolicyDescription
from sst.serving.messages import pack_chunk, pack_description
from sst.serving.wire import LinkError, Message, receive, send

PATIENCE_S = 60
TOKEN = "a secret that is long enough"
RGB = np.random.default_rng(0).integers(0, 256, (32, 64, 3), np.uint8)
CHUNK = ActionChunk({"PSM1": np.zeros((3, 7))}, "step-delta", 10.0)
DESCRIPTION = PolicyDescription(
    name="scripted",
    arms=("PSM1",),
    idle_arms=("PSM2",),
    pose_frame="ECM",
    cameras=("left", "right"),
    input_size=(32, 64),
    rate_hz=10.0,
    horizon_s=0.3,
    limits=Limits(workspace_m={"PSM1": ((-0.01,) * 3, (0.02,) * 3)}),
    start_images={"left": RGB, "right": RGB[::-1]},
)


def observation(time=0.0):
    arm = ArmState(np.eye(4) / 3, np.eye(4) / 7, 0.1, -0.3, np.arange(6) / 9, Commander.HOLD)
    images = {"left": Image(RGB, time), "right": Image(RGB[..., ::-1], time - 0.01), "wrist": Image(RGB, time)}
    return Observation(time, images, {"PSM1": arm}, np.eye(4))


class Scripted:
    def __init__(self):
        self.calls, self.may_answer, self.outcome = Queue(), Event(), CHUNK
        self.may_answer.set()

    def reset(self):
        self.calls.put("reset")

    def predict(self, observations):
        self.calls.put(observations)
        self.may_answer.wait(PATIENCE_S)
        if isinstance(self.outcome, Exception):
            raise self.outcome
        return self.outcome

    def next_call(self):
        call = self.calls.get(timeout=PATIENCE_S)
        return call if call == "reset" else call[-1].time


def wait_for(condition):
    deadline = monotonic() + PATIENCE_S
    while not (result := condition()):
        assert monotonic() < deadline
        Event().wait(0.005)
    return result


@pytest.fixture
def predictor():
    return Scripted()


@pytest.fixture
def address(predictor, monkeypatch):
    monkeypatch.setenv("SST_TOKEN", TOKEN)
    monkeypatch.setattr(server, "HANDOVER_S", PATIENCE_S)
    monkeypatch.setattr(access, "HANDSHAKE_S", PATIENCE_S)
    listening = server.Server("127.0.0.1", 0, TOKEN.encode())
    thread = Thread(target=listening.serve, args=(predictor, DESCRIPTION), daemon=True)
    thread.start()
    yield listening.address
    predictor.may_answer.set()
    listening.close()
    thread.join(PATIENCE_S)
    assert not thread.is_alive()


@pytest.fixture
def remote(address, predictor):
    with open_policy(address) as remote:
        assert predictor.next_call() == "reset"
        yield remote


def connect(address):
    return socket.create_connection(("127.0.0.1", int(address.rpartition(":")[2])), PATIENCE_S)


@contextmanager
def pair():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        yield ours, theirs


def framed(header, size=0, version=wire.VERSION):
    if not isinstance(header, bytes):
        header = json.dumps({"kind": "observation", "values": {}, "arrays": {}} | header).encode()
    return wire.PREFIX.pack(wire.MAGIC, version, len(header), size) + header


@given(arrays(st.sampled_from(["u1", "<f4", ">f8"]), array_shapes(min_side=0, max_dims=4)), st.text())
def test_messages_arrive_as_they_were_sent(array, text):
    with pair() as (ours, theirs):
        send(ours, Message("chunk", {"text": text}, {"plain": array, "turned": array.T}))
        message = receive(theirs, "chunk")
    assert message.values == {"text": text}
    np.testing.assert_equal(message.arrays, {"plain": array, "turned": array.T})


def test_the_description_the_observation_and_the_chunk_cross_unchanged(remote, predictor):
    np.testing.assert_equal(vars(remote.description), vars(DESCRIPTION))
    assert remote.predict([observation()]).keypoints is None
    predictor.next_call()
    tool = ToolKeypoints(("wrist", "end"), np.array([[1.5, 2], [np.nan, 4]]), np.eye(3)[1:], "end")
    predictor.outcome = replace(CHUNK, actions={"PSM1": np.array([[1 / 3, np.nan, np.inf]])}, keypoints={"PSM1": tool})
    sent = observation(1.7e9 + 0.123)
    chunk = remote.predict([observation(), sent])
    np.testing.assert_equal(chunk.actions, predictor.outcome.actions)
    np.testing.assert_equal(vars(chunk.keypoints["PSM1"]), vars(tool))
    (seen,) = predictor.calls.get_nowait()
    assert list(seen.images) == ["left", "right"] and seen.time == sent.time
    np.testing.assert_equal((seen.images["right"].rgb, seen.images["right"].time), (RGB[..., ::-1], sent.time - 0.01))
    np.testing.assert_equal(vars(seen.arms["PSM1"]), vars(sent.arms["PSM1"]))
    np.testing.assert_equal(seen.endoscope_pose, sent.endoscope_pose)


def test_only_the_newest_submission_waits(remote, predictor):
    predictor.may_answer.clear()
    remote.submit([observation(1)], 1)
    assert predictor.next_call() == 1
    for time in (2, 3, 4):
        remote.submit([observation(time)], time)
    assert not list(remote.poll(4))
    predictor.may_answer.set()
    answered = []
    wait_for(lambda: answered.extend(seen.time for _, seen in remote.poll(5)) or len(answered) > 1)
    assert answered == [1, 4]


def test_a_reply_that_arrives_after_a_reset_is_dropped(remote, predictor):
    predictor.may_answer.clear()
    remote.submit([observation(1)], 1)
    assert predictor.next_call() == 1
    remote.submit([observation(2)], 2)
    remote.reset()
    remote.submit([observation(3)], 3)
    predictor.may_answer.set()
    assert [seen.time for _, seen in wait_for(lambda: list(remote.poll(4)))] == [3]
    assert [predictor.next_call(), predictor.next_call()] == ["reset", 3]


def test_a_slow_policy_times_out_and_can_be_left_in_mid_thought(remote, predictor):
    predictor.may_answer.clear()
    remote.submit([observation(1)], 1)
    assert predictor.next_call() == 1
    with pytest.raises(InputError, match="no answer in"):
        remote.predict([observation(2)], timeout_s=0.01)
    assert remote.failure is None
    remote.close()
    assert not predictor.may_answer.is_set() and "disconnected" in remote.failure


def test_images_are_read_off_the_callers_thread_and_a_bad_one_is_a_failure(remote):
    class Damaged:
        time = 0.0

        @property
        def rgb(self):
            raise InputError(f"damaged, on the {current_thread().name} thread")

    remote.submit([replace(observation(), images={"left": Damaged(), "right": Damaged()})], 0)
    assert "damaged, on the policy thread" in wait_for(lambda: remote.failure)


@pytest.mark.parametrize(
    ("outcome", "said"),
    [
        (InputError("Wrong\x1b[2J shape."), "says: Wrong [2J shape."),
        (RuntimeError("private detail"), "server's log"),
        (replace(CHUNK, actions={"PSM2": np.zeros((3, 7))}), "may move only PSM1"),
    ],
)
def test_a_failing_policy_ends_the_connection_but_not_the_server(address, remote, predictor, outcome, said):
    predictor.outcome = outcome
    with pytest.raises(InputError) as error:
        remote.predict([observation()])
    assert said in remote.failure == str(error.value) and "private detail" not in remote.failure
    remote.submit([observation()], 0)
    assert not list(remote.poll(0))
    predictor.outcome = CHUNK
    with open_policy(address) as second:
        assert second.predict([observation()]).codec == "step-delta"


def test_a_second_robot_is_told_to_wait(address, remote, monkeypatch):
    monkeypatch.setattr(server, "HANDOVER_S", 0)
    with pytest.raises(InputError, match="Another robot"), open_policy(address):
        pass
    assert remote.predict([observation()]).rate_hz == 10


@pytest.mark.parametrize("token", ["", "another secret, as long as need be"])
def test_a_wrong_token_gets_nothing(address, predictor, monkeypatch, token):
    monkeypatch.setenv("SST_TOKEN", token)
    with pytest.raises(InputError, match="tokens differ"), open_policy(address):
        pass
    assert predictor.calls.empty()


def test_the_server_must_prove_the_token_too_and_never_receives_it():
    with pair() as (ours, theirs):
        send(theirs, Message("challenge", {"nonce": "00" * 32}))
        send(theirs, Message("welcome", {"proof": "00" * 32}))
        with pytest.raises(LinkError, match="could not prove"):
            access.challenge_server(ours, TOKEN.encode())
        said = theirs.recv(4096)
    assert b"proof" in said and TOKEN.encode() not in said and TOKEN.encode().hex().encode() not in said


def test_a_silent_caller_delays_nobody(address):
    with connect(address) as silent:
        receive(silent, "challenge")
        with open_policy(address) as remote:
            assert remote.predict([observation()]).rate_hz == 10


def test_a_closed_server_cannot_take_the_callers_of_the_next(monkeypatch):
    """The next socket gets the closed one's number, so an `accept` that was under way would listen to it."""
    accept, entered, numbers = socket.socket.accept, Event(), Queue()

    def slow_accept(listener):
        entered.set()
        Event().wait(0.2)
        numbers.put(listener.fileno())
        return accept(listener)

    monkeypatch.setattr(socket.socket, "accept", slow_accept)
    listening = server.Server("127.0.0.1", 0, TOKEN.encode())
    Thread(target=listening.serve, args=(Scripted(), DESCRIPTION), daemon=True).start()
    assert entered.wait(PATIENCE_S)
    listening.close()
    assert numbers.get(timeout=PATIENCE_S) >= 0


def test_a_slow_caller_is_dropped_however_steadily_it_talks(address, monkeypatch):
    monkeypatch.setattr(access, "HANDSHAKE_S", 0.05)
    with connect(address) as slow:
        receive(slow, "challenge")
        with pytest.raises(ConnectionError):
            slow.sendall(wire.PREFIX.pack(wire.MAGIC, wire.VERSION, wire.MAX_HEADER_BYTES, 0))
            wait_for(lambda: slow.sendall(b" "))


def test_a_stranger_may_send_no_arrays(address, capsys):
    with connect(address) as stranger:
        receive(stranger, "challenge")
        stranger.sendall(framed({"kind": "response", "arrays": {"x": ["uint8", [1]]}}, 1))
        wait_for(lambda: "too large" in capsys.readouterr().err)


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (b"GET / HTTP/1.1", "does not speak"),
        (framed(b"", version=99), "version 99"),
        (wire.PREFIX.pack(wire.MAGIC, wire.VERSION, 2**32 - 1, 0), "too large"),
        (framed(b"", wire.MAX_ARRAY_BYTES + 1), "too large"),
        (framed(b"\xff{"), "malformed"),
        (framed(b"[" * 50_000), "malformed"),
        (framed({"kind": "chunk"}), "was expected"),
        (framed({"arrays": {"left": ["object", [1]]}}, 8), "malformed"),
        (framed({"arrays": {"left": ["uint8", [10**6, 10**6]]}}, 8), "announced size"),
        (framed({"arrays": {"a": ["uint8", [10**12]], "b": ["uint8", [-(10**12)]]}}), "no valid shape"),
        (framed({"arrays": {"left": ["uint8", [0, 10**30]]}}), "malformed"),
        (framed({}), "malformed"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_messages_are_refused_and_the_server_goes_on(address, data, said):
    with connect(address) as link:
        access.challenge_server(link, TOKEN.encode())
        receive(link, "description")
        link.sendall(data)
        with pytest.raises(LinkError, match=said):
            receive(link, "chunk")
    with open_policy(address) as remote:
        assert remote.predict([observation()]).rate_hz == 10


@given(st.data())
def test_a_corrupted_message_is_read_or_refused_and_nothing_else(data):
    with pair() as (ours, theirs):
        send(ours, pack_chunk(CHUNK))
        raw = bytearray(theirs.recv(4096))
        raw[data.draw(st.integers(0, len(raw) - 1))] = data.draw(st.integers(0, 255))
        ours.sendall(raw)
        ours.close()
        with suppress(LinkError):
            assert sum(array.nbytes for array in receive(theirs, "chunk").arrays.values()) == 3 * 7 * 8


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        (b"nonsense, and more", "does not speak"),
        (framed({"kind": "chunk", "values": {"codec": "step-delta", "rate_hz": "fast"}}), "malformed"),
        (b"", "did not answer in time"),
    ],
    ids=["noise", "wrong type", "silence"],
)
def test_a_server_that_answers_nonsense_or_nothing_has_failed(monkeypatch, reply, said):
    monkeypatch.setattr(client, "PING_S", PATIENCE_S)
    monkeypatch.setattr(client, "REPLY_S", PATIENCE_S if reply else 0.01)
    with pair() as (ours, theirs):
        send(theirs, pack_description(DESCRIPTION))
        theirs.sendall(reply)
        with pytest.raises(InputError, match=said):
            RemotePolicy(ours, "It").predict([observation()])


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "gpu.invalid"])
def test_beyond_loopback_both_ends_refuse_before_making_a_socket(host, monkeypatch, capsys):
    monkeypatch.delenv("SST_TOKEN", raising=False)
    for name in ("socket", "create_server", "create_connection", "getaddrinfo"):
        monkeypatch.setattr(socket, name, lambda *_, **__: pytest.fail("the network was touched"))
    with pytest.raises(SystemExit, match="2"):
        main(["--policy", "run", "--host", host])
    assert "a token is required" in capsys.readouterr().err
    address = f"tcp://[{host}]:1" if ":" in host else f"tcp://{host}:1"
    with pytest.raises(InputError, match="a token is required" if host else "HOST:PORT"), open_policy(address):
        pass


@pytest.mark.parametrize("token", ["", "short\n", "x" * 2000])
def test_a_token_file_must_hold_a_real_token(tmp_path, capsys, token):
    (tmp_path / "token").write_text(token)
    with pytest.raises(SystemExit, match="2"):
        main(["--policy", "run", "--token-file", str(tmp_path / "token")])
    assert "16 to 1024 characters" in capsys.readouterr().err


@pytest.mark.parametrize("address", ["http://127.0.0.1:1", "tcp://127.0.0.1:port", "tcp://127.0.0.1:1/run"])
def test_a_wrong_address_is_explained(address):
    with pytest.raises(InputError, match="HOST:PORT"), open_policy(address):
        pass
