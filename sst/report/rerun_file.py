"""Rerun recordings, written to files that are saved as one .rrd, or opened in the viewer. Nothing is streamed."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from robot.errors import InputError
from sst.files import atomic
from sst.progress import note

if TYPE_CHECKING:
    from rerun import RecordingStream

NewRecording = Callable[[str], AbstractContextManager["RecordingStream"]]  # By its name in the viewer.
_RERUN = (sys.executable, "-m", "rerun_cli")


@contextmanager
def rerun_file(out: Path | None) -> Iterator[NewRecording]:
    """The recordings made in the block are saved as `out`. Without one, they open in the viewer when it ends."""
    check_rerun(out)
    os.environ.setdefault("CI", "1")  # The one switch for Rerun's analytics that leaves the user's settings alone.
    import rerun

    if out:
        out.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".sst-rerun-", dir=out and out.parent) as folder:
        parts: list[str] = []

        @contextmanager
        def new_recording(name: str) -> Iterator["RecordingStream"]:
            # An application has one layout of views, and each episode needs its own.
            stream = rerun.RecordingStream(f"sst-{len(parts):03d}")
            if not rerun.is_enabled(stream):
                raise InputError("The environment variable RERUN has turned Rerun off. Unset it.")
            parts.append(str(Path(folder, f"{len(parts)}.rrd")))
            stream.save(parts[-1])
            try:
                stream.send_recording_name(name)
                yield stream
                stream.flush()
            finally:
                stream.disconnect()

        yield new_recording
        if out:
            _merge(parts, out)
            note(f"Saved {out}. Open it with `rerun {out}`.")
        else:
            _open_viewer(parts)


def check_rerun(out: Path | None) -> None:
    if find_spec("rerun") is None:
        raise InputError("This needs Rerun. In SST's folder, the one with pyproject.toml, run: pip install '.[rerun]'")
    if out is None:
        if sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
            raise InputError("There is no display for Rerun's viewer. Save with --out NAME.rrd, and open it elsewhere.")
    elif out.suffix != ".rrd":
        raise InputError(f"Rerun opens only files that end in .rrd, and --out is {out}. Name such a file.")
    elif out.exists():
        raise InputError(f"{out} already exists. Move it away, or give --out another name.")


def _merge(parts: list[str], out: Path) -> None:
    with atomic(out) as partial:
        words = [*_RERUN, "rrd", "merge", "--output", str(partial.absolute()), *parts]
        merged = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
        if merged.returncode:
            raise InputError(f"Rerun could not write {out}: {merged.stderr.strip()[-300:]}")


def _open_viewer(parts: list[str]) -> None:
    """A viewer of its own, on a free port, so that the images never go to whatever else is listening."""
    note("Opening Rerun. Close its window to finish.")
    if status := subprocess.call([*_RERUN, "--bind", "127.0.0.1", "--port", "auto", *parts], stdout=2):
        raise InputError(f"Rerun's viewer ended with status {status}. Save with --out NAME.rrd, and open it elsewhere.")
