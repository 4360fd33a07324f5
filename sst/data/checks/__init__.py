"""What is wrong with recordings. `recordings.py` runs every check; docs/checks.md lists them."""

from sst.data.checks.blocking import refuse_blocking

__all__ = ["refuse_blocking"]
