import os
import resource
import signal
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from dvrk_bench import Bench
from recordings import make_episode

from robot.dvrk.recorder import Recorder
from robot.episode import Hold
from robot.episode_file import read_episode
from robot.errors import InputError
from robot.images import encode_jpeg
from robot.observation import Commander
from sst.dvrk.record import record
from sst.dvrk.terminal import Terminal
from sst.sim_dvrk.faults import Fault

EPISODE = make_episode(np.arange(100) / 10)


def test_record_keeps_what_a_person_did_and_publishes_nothing(monkeypatch, tmp_path):
    bench = Bench(monkeypatch, tmp_path)
    topics = set(bench.station.transport.topic_types())
    bench.dvrk.at(1.5, partial(bench.dvrk.inject, Fault.TAKEOVER))
    bench.dvrk.at(2.0, partial(bench.dvrk.inject, Fault.INVALID_POSES))
    bench.enter(2.3, "s")
    bench.enter(2.6, "q")
    bench.operator.answers = ["", "f"]
    saved = record(bench.station, tmp_path, "knot", 2, 15.0, 60.0)
    assert [x["success"] for x in saved] == [True, False]
    assert set(bench.station.transport.topic_types()) == topics
    episode = read_episode(min(tmp_path.glob("*.h5")))
    demonstrated = episode.time[episode.arms["PSM1"].commander == Commander.DEMONSTRATOR]
    assert 1.5 <= demonstrated[0] < 1.6 and 1.9 < demonstrated[-1] <= 2.0
    assert (episode.info.task, [hold.reason for hold in episode.holds]) == ("knot", ["invalid_pose"])
    np.testing.assert_allclose(np.diff(episode.time), 1 / 15)


def test_a_stalled_disk_is_a_failure_that_delays_nothing_and_keeps_what_was_queued(tmp_path):
    with Recorder(tmp_path / "one.h5", EPISODE.info) as recorder:
        os.kill(recorder._process.pid, signal.SIGSTOP)
        for step in range(len(EPISODE)):
            recorder.add(EPISODE.observation(step))
        os.kill(recorder._process.pid, signal.SIGCONT)
        recorder.add_hold(Hold(6.0, "recording_failed"))
        recorder.success = False
    assert "cannot keep up" in recorder.failure
    saved = read_episode(recorder.path)
    assert 60 <= len(saved) < len(EPISODE)
    assert (saved.holds, saved.info.success) == ((Hold(6.0, "recording_failed"),), False)
    np.testing.assert_array_equal(saved.rgb("left", 40), EPISODE.rgb("left", 40))


def test_a_full_disk_is_refused(tmp_path):
    with pytest.raises(InputError, match="Make room"), Recorder(tmp_path / "one.h5", EPISODE.info, 1 << 60):
        pass
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="the full disk is another process's limit")
def test_a_disk_that_fills_at_once_is_a_failure_that_keeps_the_steps_before(tmp_path):
    noise = [encode_jpeg(rgb) for rgb in np.random.default_rng(0).integers(0, 256, (100, 64, 64, 3), np.uint8)]
    episode = replace(EPISODE, cameras={eye: replace(track, frames=noise) for eye, track in EPISODE.cameras.items()})
    with Recorder(tmp_path / "one.h5", episode.info) as recorder:
        resource.prlimit(recorder._process.pid, resource.RLIMIT_FSIZE, (500_000, 500_000))
        for step in range(59):
            recorder.add(episode.observation(step))
    assert "one.h5" in recorder.failure
    saved = read_episode(tmp_path / "one.h5.partial")
    assert 1 < len(saved) < 59
    assert list(saved.cameras["right"].frames) == [encode_jpeg(episode.rgb("right", n)) for n in range(len(saved))]


def test_a_dead_writer_is_a_failure_and_no_crash(tmp_path):
    with Recorder(tmp_path / "one.h5", EPISODE.info) as recorder:
        recorder._process.kill()
        recorder.add(EPISODE.observation(0))
    assert "has died" in recorder.failure


def test_the_terminal_takes_a_script_and_signals(monkeypatch):
    reading, writing = os.pipe()
    with os.fdopen(reading) as stdin, Terminal().attended() as terminal:
        monkeypatch.setattr("sys.stdin", stdin)
        assert terminal.typed() == []
        os.write(writing, b" Yes\ngo\n\nunfinished")
        os.close(writing)
        assert (terminal.ask("Start?"), terminal.typed(), terminal.ask("Outcome?")) == ("yes", ["go", ""], None)
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGTERM)
        terminal.defer_interrupts()
        signal.raise_signal(signal.SIGINT)
        assert terminal.interrupted
