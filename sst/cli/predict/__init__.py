"""`sst-predict`: run a model on your own images. Each module here is a subcommand."""

from sst.cli.common import run_subcommand


def main(argv: list[str] | None = None) -> None:
    run_subcommand(__name__, "sst-predict", argv)
