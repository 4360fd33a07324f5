"""Why the arms may not move."""

from typing import NamedTuple


class Fault(NamedTuple):
    reason: str  # One word, for episodes and scripts. `docs/dvrk.md` lists them.
    message: str  # The cause and, where it is not plain, the remedy.
