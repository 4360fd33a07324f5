"""SST's own episode files."""

from robot.episode_file import SUFFIX, read_episode
from sst.data.layouts import Layout

LAYOUT = Layout(
    "SST's .h5 files",
    lambda path: path.suffix == SUFFIX and not path.is_dir(),
    lambda path, _: [read_episode(path)],
)
