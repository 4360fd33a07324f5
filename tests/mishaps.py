"""`python mishaps.py FOLDER COUNT COMMAND...`: an `sst-` command is killed, or cannot write, and is run again.

It leaves FOLDER/unbroken, and COUNT each of FOLDER/killed-N and FOLDER/full-N, which are the command's `--out`. Beside
each is a copy, NAME-stopped, of how the mishap left it. The runs are forks of this process, which saves their imports.
"""

import os
import random
import resource
import shutil
import signal
import sys
import traceback
from functools import partial
from importlib import import_module
from pathlib import Path

CHANGES = {"open", "os.rename", "os.remove", "os.mkdir", "os.rmdir", "os.chmod"}
IMPORTS = {
    "policy": ["sst.training.policy", "torch._dynamo"],
    "geometry": ["sst.training.geometry", "torch._dynamo"],
    "pose": ["sst.training.pose", "torch._dynamo"],
    "import": ["sst.data.importing"],
    "synth": ["sst.data.synth"],
}


def run(out, mishap=lambda: None):
    """The exit code, and what was said."""
    said = out.with_suffix(".log")
    reader, writer = os.pipe()
    if not (child := os.fork()):
        os.dup2(writer, 2)
        try:
            mishap()
            main([*words, "--out", str(out)])
            os._exit(0)
        except SystemExit as error:
            os._exit(error.code)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
    os.close(writer)
    with os.fdopen(reader, "rb") as pipe:
        said.write_bytes(pipe.read())
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), said.read_text()


def at_each_change(out, act):
    sys.addaudithook(lambda event, details: event in CHANGES and str(details[0]).startswith(str(out)) and act())


def kill(out, after):
    left = iter(range(after))
    at_each_change(out, lambda: next(left, None) is None and os.kill(os.getpid(), signal.SIGKILL))


def fill(out, after):
    """From then on no file grows beyond a few hundred bytes."""
    left, most = iter(range(after)), resource.getrlimit(resource.RLIMIT_FSIZE)[1]
    at_each_change(out, lambda: next(left, None) is None and resource.setrlimit(resource.RLIMIT_FSIZE, (300, most)))


def expect(codes, out, mishap=lambda: None):
    code, said = run(out, mishap)
    if (code not in codes and "holds a finished run" not in said) or "Traceback" in said:
        sys.exit(f"{out} ended with {code}:\n{said}")
    return code, said


if __name__ == "__main__":
    folder, count, (program, *words) = Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3:]
    main = import_module(f"sst.cli.{program}").main
    for module in IMPORTS[words[0]]:
        import_module(module)
    unbroken = folder / "unbroken"
    changes = expect({0}, unbroken, lambda: at_each_change(unbroken, lambda: os.write(2, b"\0")))[1].count("\0")
    for name, mishap, code in (("killed", kill, -signal.SIGKILL), ("full", fill, 2)):
        codes = set()  # A mishap can come too late to matter.
        for after in random.Random(name).sample(range(changes), min(count, changes)):
            out = folder / f"{name}-{after}"
            codes.add(expect({0, code}, out, partial(mishap, out, after))[0])
            if out.exists():
                shutil.copytree(out, f"{out}-stopped")
            expect({0}, out)
        assert code in codes, f"No run was {name}."
