"""`sst-eval`: score models. Each module here is a subcommand."""

from sst.cli.common import run_subcommand


def main(argv: list[str] | None = None) -> None:
    run_subcommand(__name__, "sst-eval", argv)
