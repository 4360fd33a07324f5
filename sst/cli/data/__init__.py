"""`sst-data`: make, convert and check recordings and stereo pairs. Each module here is a subcommand."""

from sst.cli.common import run_subcommand


def main(argv: list[str] | None = None) -> None:
    run_subcommand(__name__, "sst-data", argv)
