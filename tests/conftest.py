import json
import shutil
from pathlib import Path

import pytest
from browser import open_page
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def samples():
    folder = Path(__file__).resolve().parents[2] / "shared" / "samples"
    if not folder.is_dir():
        pytest.skip("the real recordings in ../shared/samples are other people's, and are not in this repository")
    return folder


@pytest.fixture
def browse(tmp_path):
    """Opens a report in Chromium, alone and offline, and returns what it shows."""
    if not shutil.which("chromium"):
        pytest.skip("chromium is not on the PATH")
    return lambda page: open_page(page, tmp_path / "browser")


@pytest.fixture
def run_json(capsys):
    """Runs a command's `main` with `--json`, and returns what it printed."""

    def run(main, *words):
        capsys.readouterr()
        main([*map(str, words), "--json"])
        return json.loads(capsys.readouterr().out)

    return run


@pytest.fixture
def refusal(capsys):
    """Runs a command's `main`, which must exit 2, and returns its message."""

    def run(main, *words):
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit_:
            main(list(map(str, words)))
        printed = capsys.readouterr()
        assert exit_.value.code == 2
        assert not printed.out
        return printed.err

    return run
