"""The layouts of recordings. Each module here that has a `LAYOUT` constant is one; the others are their helpers.

No two layouts may match the same path. Every module is imported whenever recordings are opened, so import a heavy
library inside the function that needs it. A reader ends in `assembly.make_episode`, or, if its streams are stamped
separately, in `streams.episode_from_streams`. It prints nothing: what it repaired or left out is a `Notice`, and what
stops it is a `RecordingError`, both from `robot.episode_notices`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from robot.episode import Episode
from sst.data.reading import ReadSettings


class Layout(NamedTuple):
    description: str
    matches: Callable[[Path], bool]  # Whether a file or folder is one episode, or one dataset. Asked of every path.
    read: Callable[[Path, ReadSettings], Sequence[Episode]]
    # Whether `read` is quick, and reads each episode only as it is indexed. An import then spreads them over the
    # cores, and a bad one loses no other. Each needs a `source` of its own, such as `path / "episode_000003"`.
    dataset: bool = False


@dataclass(frozen=True)
class LazyEpisodes(Sequence[Episode]):
    """A dataset's episodes, each read when it is indexed."""

    readers: Sequence[Callable[[], Episode]]

    def __len__(self) -> int:
        return len(self.readers)

    def __getitem__(self, index: Any) -> Any:
        return LazyEpisodes(self.readers[index]) if isinstance(index, slice) else self.readers[index]()
