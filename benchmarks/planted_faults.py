"""How often `sst-data check` finds each fault, planted in every clean episode of a folder.

sst-data collect --task peg-wide --episodes 4 --seed 7 --out data/clean
python benchmarks/planted_faults.py data/clean
"""

import runpy
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from robot.episode import Episode
from robot.episode_file import write_episode
from sst.data.checks.recordings import Outcome, check_recordings
from sst.data.episodes import open_episodes
from sst.data.reading import ReadSettings

PLANTED = runpy.run_path(str(Path(__file__).parents[1] / "tests" / "planted_faults.py"))
LAGS_S = (-1.0, -0.3, -0.1, 0.1, 0.2, 0.6)


def check(episode: Episode) -> Outcome:
    with TemporaryDirectory() as folder:
        write_episode(path := Path(folder) / "planted.h5", episode)
        return check_recordings(path, (), ReadSettings(), workers=1)


def main(folder: Path, *names: str) -> None:
    """`names` are faults, "clean" or "lag". By default, all."""
    episodes = [PLANTED["loaded"](episode) for episode in open_episodes(folder)]
    for name in names or ("clean", *PLANTED["FAULTS"], "lag"):
        if name == "lag":
            for lag_s in LAGS_S:
                outcomes = [check(PLANTED["lagged"](x, round(lag_s * x.info.rate_hz))).to_json() for x in episodes]
                found = [[x.get("lag_ms", x["kind"]) for x in outcome["findings"]] for outcome in outcomes]
                print(f"lag of {1000 * lag_s:.0f} ms: {found}")
            continue
        kind, _, plant = PLANTED["FAULTS"].get(name, ("any finding", False, lambda episode: episode))
        kinds = [{finding.kind for finding in check(plant(episode)).findings} for episode in episodes]
        others = sorted(other for found in kinds for other in found - {kind})
        print(f"{name}: {kind} in {sum(kind in found for found in kinds)} of {len(episodes)}; also {others}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
