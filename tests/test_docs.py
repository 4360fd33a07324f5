"""The manual's commands and links, against the program and the tree."""

import re
import shlex
from importlib import import_module
from pathlib import Path

import pytest
import tyro
from training_data import write_episode

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
PROGRAM = re.compile(r"sst-(data|demo|deploy|eval|predict|serve|sim-dvrk|train)")


class Parsed(Exception):
    pass


@pytest.fixture
def parse(monkeypatch):
    """Runs a command as far as the end of its parsing."""

    def stopping(parser):
        def parse_and_stop(*arguments, **options):
            parser(*arguments, **options)
            raise Parsed

        return parse_and_stop

    monkeypatch.setattr(tyro, "cli", stopping(tyro.cli))
    for name in ("subcommand_cli_from_dict", "overridable_config_cli"):
        monkeypatch.setattr(tyro.extras, name, stopping(getattr(tyro.extras, name)))

    def parse(program, *words):
        with pytest.raises(Parsed):
            import_module(f"sst.cli.{program.removeprefix('sst-').replace('-', '_')}").main(list(words))

    return parse


def commands(text):
    for language, block in FENCED.findall(text):
        for line in block.replace("\\\n", " ").splitlines() if language in ("bash", "sh") else ():
            words = shlex.split(line.replace("$SLURM_ARRAY_TASK_ID", "0"), comments=True)
            words = shlex.split(words[-1]) if "--wrap" in words else words
            start = next((i for i, word in enumerate(words) if PROGRAM.fullmatch(word)), None)
            if start is not None:
                yield words[start:]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", page.read_text("utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_documented_command_parses(parse):
    found = {tuple(words) for page in PAGES for words in commands(page.read_text("utf-8"))}
    assert len(found) > 50
    for words in sorted(found):
        print(shlex.join(words))
        parse(*words)


def test_an_unknown_flag_would_be_noticed(parse):
    for words in (["sst-demo"], ["sst-data", "check", "demos"], ["sst-train", "policy", "--data", "a", "--out", "b"]):
        with pytest.raises(SystemExit):
            parse(*words, "--unheard-of")


def test_the_python_examples_run(tmp_path, monkeypatch):
    for number in range(2):
        write_episode(tmp_path / "demos" / f"{number}.h5", number, steps=5)
    monkeypatch.chdir(tmp_path)
    names = {}
    for _, block in FENCED.findall((ROOT / "docs" / "python.md").read_text("utf-8")):
        exec(block, names)
    assert (names["result"]["steps"], names["poses"].shape, names["outcome"].steps) == (2, (12, 4, 4), 4)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", FENCED.sub("", page.read_text("utf-8"))):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link
