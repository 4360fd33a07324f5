"""SST's commands as child processes, for the ROS tests and the benchmarks."""

import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

PATIENCE_S = 90.0
_HOLD = r"Hold \((\w+)\)"


def require_loopback():
    """Returns ros2 or ros1, or exits unless ROS has the settings of with-ros.sh."""
    settings = {
        "ros2": {
            "RMW_IMPLEMENTATION": "rmw_fastrtps_cpp",
            "FASTRTPS_DEFAULT_PROFILES_FILE": str(Path(__file__).resolve().with_name("loopback.xml")),
            "ROS_AUTOMATIC_DISCOVERY_RANGE": "SYSTEM_DEFAULT",
            "ROS_DISCOVERY_SERVER": None,
            "ROS_STATIC_PEERS": None,
        },
        "ros1": {"ROS_IP": "127.0.0.1", "ROS_HOSTNAME": None, "ROS_MASTER_URI": os.getenv("SST_TEST_MASTER", "")},
    }.get(version := os.getenv("SST_TEST_ROS"))
    if not settings or any(os.getenv(name) != value for name, value in settings.items()):
        sys.exit("This could move a real robot unless ROS is kept to loopback. Run it through tests/ros/with-ros.sh.")
    return version


def wait_for(condition, what, alive=()):
    """Polls until the condition gives something true, and returns that."""
    deadline = time.monotonic() + PATIENCE_S
    while True:
        ended = any(process.poll() is not None for process in alive)
        if result := condition():
            return result
        if ended or time.monotonic() > deadline:
            raise AssertionError("\n".join([f"Gave up waiting for {what}.", *(p.said()[-3000:] for p in alive)]))
        time.sleep(0.01)


class Command(subprocess.Popen):
    """Runs a module's `main`, after any `prelude`. Its input is a pipe, and its output goes to a new folder."""

    def __init__(self, folder, module, *arguments, prelude="", **options):
        folder.mkdir(parents=True)
        self.folder = folder
        with (folder / "stdout").open("w") as stdout, (folder / "stderr").open("w") as stderr:
            super().__init__(
                [sys.executable, "-c", f"{prelude}\nfrom {module} import main; main()", *map(str, arguments)],
                stdin=subprocess.PIPE,
                stdout=stdout,
                stderr=stderr,
                bufsize=0,
                cwd=Path(__file__).parent,
                **options,
            )

    def type(self, line):
        self.stdin.write(f"{line}\n".encode())

    def said(self):
        return (self.folder / "stderr").read_text()

    def printed(self):
        """The JSON lines on its stdout so far."""
        return [json.loads(line) for line in (self.folder / "stdout").read_text().split("\n")[:-1]]

    def result(self):
        self.wait(PATIENCE_S)
        assert self.printed(), self.said()
        return self.printed()[0]

    def __exit__(self, *error):
        self.terminate()
        try:
            self.wait(20)
        finally:
            self.kill()
            super().__exit__(*error)


class Node(Command):
    """sst-sim-dvrk. Its log's times are `time.monotonic`'s."""

    def __init__(self, folder, *arguments, **options):
        super().__init__(folder, "sst.cli.sim_dvrk", "--log", folder / "log", "--json", *arguments, **options)
        self._entries, self._read = [], 0

    def log(self):
        if (self.folder / "log").exists():
            with (self.folder / "log").open("rb") as file:
                file.seek(self._read)
                *lines, unfinished = file.read().split(b"\n")
                self._read = file.tell() - len(unfinished)
            self._entries += map(json.loads, lines)
        return self._entries

    def since(self, start, name=""):
        """The entries after a time whose topic or event ends with `name`."""
        log = self.log()
        first = len(log)
        while first and log[first - 1]["time"] > start - 1:  # Two threads write, so the order is only nearly by time.
            first -= 1
        return [e for e in log[first:] if e["time"] > start and e.get("topic", e.get("event")).endswith(name)]

    def wait_until_started(self):
        wait_for(lambda: self.since(0, "started"), "the node to start", [self])

    def reset(self):
        for order in ("release", "clear", "next"):
            self.order(order)

    def order(self, order):
        """Returns when the order was carried out."""
        start = time.monotonic()
        self.type(order)
        return wait_for(lambda: self.since(start, order), order, [self])[0]["time"]


class Policy(Command):
    """greedy_policy.py."""

    def __init__(self, folder, *arms):
        super().__init__(folder, "greedy_policy", *arms)

    def address(self):
        return wait_for(self.printed, "the policy to start", [self])[0]


class Deploy(Command):
    """sst-deploy --robot dvrk, and an operator's part in it."""

    def __init__(self, folder, node, policy, *arguments, **options):
        flags = "--robot", "dvrk", "--policy", policy, "--out", folder / "out", "--json"
        super().__init__(folder, "sst.cli.deploy", *flags, *arguments, **options)
        self._node = node

    def confirm_start(self):
        wait_for(lambda: "Confirm the start pose" in self.said(), "preflight", [self, self._node])
        self.type("yes")

    def holds(self):
        return re.findall(_HOLD, self.said())

    def held(self):
        """The reason for the last hold, unless the arms have been enabled since."""
        found = re.search(_HOLD, self.said().rpartition("Enabled:")[2])
        return found and found[1]

    def ready(self):
        return self.said().splitlines()[-1].startswith("Ready")

    def wait_until_ready(self):
        wait_for(self.ready, "readiness", [self, self._node])

    def enable(self):
        """Presses the pedal afresh, and again if a passing fault swallows the press."""
        enables = self.said().count("Enabled:")
        pressed_at = -PATIENCE_S

        def enabled():
            nonlocal pressed_at
            if self.said().count("Enabled:") > enables:
                return True
            if self.ready() and time.monotonic() > pressed_at + 3:
                self._node.order("release")
                pressed_at = self._node.order("press")
            return False

        wait_for(enabled, "the enable", [self, self._node])
