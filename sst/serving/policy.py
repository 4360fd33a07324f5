"""A checkpoint, ready to be served."""

from pathlib import Path

from policies.settings import Precision
from robot.errors import InputError
from robot.interfaces import Predictor
from sst.serving.description import PolicyDescription


def load_policy(
    run: Path, geometry: str | None, precision: Precision | None = None
) -> tuple[Predictor, PolicyDescription]:
    try:
        from sst.checkpoint import load_checkpoint
        from sst.precision import checked_predictor
    except ModuleNotFoundError as error:
        raise InputError(
            f"Running {run} here needs {error.name}, which is not installed. Install SST in full, or run `sst-serve` "
            "where it is, and give the robot --policy tcp://HOST:PORT."
        ) from None
    checkpoint = load_checkpoint(run, geometry)
    return checked_predictor(checkpoint, precision), checkpoint.description
