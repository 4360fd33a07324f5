"""The folder that `sst-data label` fills: pairs, what made them, and how much of each frame was kept."""

import json
from collections.abc import Mapping, Set
from pathlib import Path
from typing import Any

import numpy as np

from robot.errors import MALFORMED, InputError
from sst.data.pair_files import write_pair
from sst.files import atomic, check_new, write_json
from surgical3d.stereo_pair import StoredPair

_ORIGIN = "model-labelled.json"


def is_model_labelled(pair_folder: Path) -> bool:
    return (pair_folder.resolve().parent / _ORIGIN).exists()


class LabelFolder:
    """`recordings` are fingerprints. A later run may bring more of them, but must bring the earlier ones."""

    def __init__(self, folder: Path, recipe: Mapping[str, Any], recordings: Set[str]) -> None:
        self.folder, self._kept = folder, folder / ".kept"
        self._origin = {**recipe, "recordings": sorted(recordings)}
        if not (folder / _ORIGIN).exists():
            check_new(folder / _ORIGIN)
            return
        try:
            earlier = json.loads((folder / _ORIGIN).read_bytes())
            changed = [name for name, value in recipe.items() if earlier[name] != value]
            changed += [] if set(earlier["recordings"]) <= recordings else ["source or calibration"]
        except MALFORMED:
            raise InputError(f"{folder / _ORIGIN} is damaged. Give --out a new folder.") from None
        if changed:
            raise InputError(
                f"{folder} holds labels made with another {' and '.join(changed)}. Give --out a new folder."
            )

    def kept(self, name: str) -> float | None:
        """The share of this frame's pixels that has labels, 0 if it was skipped, or None if it is still to do."""
        if not (self._kept / name).exists():
            return None
        share = float((self._kept / name).read_text())
        return share if not share or (self.folder / name).exists() else None

    def start(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        write_json(self.folder / _ORIGIN, self._origin)
        self._kept.mkdir(exist_ok=True)

    def add(self, name: str, pair: StoredPair | None) -> None:
        with atomic(self._kept / name) as partial:
            partial.write_text(str(np.isfinite(pair.depths).mean() if pair else 0))
        if pair and not (self.folder / name).exists():
            write_pair(self.folder / name, pair)
