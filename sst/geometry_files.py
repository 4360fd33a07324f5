"""Geometry models on disk: our own folders (`geometry.json` and `model.safetensors`) and upstream's MASt3R files."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import policies
from policies.geometry.base import Geometry
from policies.geometry.compact import CompactStereo
from policies.geometry.mast3r import Mast3r
from policies.settings import CompactSettings
from robot.camera import Size
from robot.errors import InputError
from sst.files import atomic, file_digest, write_json
from sst.mast3r_files import find_mast3r, load_mast3r, save_mast3r
from sst.model_files import WEIGHTS, load_weights, no_larger_than, read_json, reading, write_tensors
from sst.training.run_folder import check_saved
from sst.typed import build

VERSION = 1
DESCRIPTION = "geometry.json"
SHIPPED = Path(policies.__file__).parent / "weights" / "compact"
MAST3R_SIZE = (288, 512)


@dataclass(frozen=True)
class LoadedGeometry:
    model: Geometry  # Frozen, in evaluation mode, on the CPU.
    size: Size  # The (height, width) that it was trained at.
    digest: str  # SHA-256 of its weights file.
    path: Path
    hub_name: str | None

    @property
    def backbone(self) -> str:
        return "compact" if isinstance(self.model, CompactStereo) else "mast3r"

    @property
    def metric(self) -> bool:
        """Whether `reconstruct` gives a calibrated pair's points in metres. MASt3R's need `--loss metric` for that."""
        return not isinstance(self.model, Mast3r) or self.model.metric


def load_geometry(name: str | None, heads: bool = True) -> LoadedGeometry:
    """`name` is a run, a MASt3R checkpoint or a Hub name; None is the shipped compact model.

    Without `heads`, MASt3R gives features but no reconstruction.
    """
    path = SHIPPED if name is None else Path(name).expanduser()
    check_saved(path, DESCRIPTION, "geometry")
    hub_name = None if path.exists() else name
    model: Geometry
    if name is None or (path / DESCRIPTION).exists():
        model, size = _load_folder(path, heads)
    else:
        path = find_mast3r(name)
        model, size = load_mast3r(path, heads), MAST3R_SIZE
    digest = file_digest(path / WEIGHTS if path.is_dir() else path)
    return LoadedGeometry(model.eval().requires_grad_(False), size, digest, path, hub_name)


def _load_folder(folder: Path, heads: bool) -> tuple[Geometry, Size]:
    description = read_json(folder / DESCRIPTION, VERSION)
    with reading(folder / DESCRIPTION):
        height, width = map(int, description["size"])
        if description["backbone"] == "mast3r":
            mast3r = load_mast3r(folder, heads)
            mast3r.metric = bool(description["metric"])
            return mast3r, (height, width)
        with no_larger_than(folder / WEIGHTS):
            model = CompactStereo(build(CompactSettings, description["model"], folder / DESCRIPTION))
    load_weights(model, folder / WEIGHTS)
    return model, (height, width)


def save_geometry(model: Geometry, size: Size, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    description = {"version": VERSION, "size": size}
    if isinstance(model, Mast3r):
        with TemporaryDirectory(dir=folder, prefix=".partial") as partial:
            save_mast3r(model, Path(partial))
            for file in list(Path(partial).iterdir()):
                with atomic(folder / file.name) as target:
                    file.replace(target)
        description |= {"backbone": "mast3r", "metric": model.metric}
    else:
        assert isinstance(model, CompactStereo)
        write_tensors(folder / WEIGHTS, model.state_dict())
        description |= {"backbone": "compact", "metric": True, "model": asdict(model.settings)}
    write_json(folder / DESCRIPTION, description)


def check_backbone(geometry: LoadedGeometry, backbone: str, config: str, presets: Mapping[str, str]) -> None:
    """`presets` names the one to suggest for each backbone."""
    if geometry.backbone != backbone:
        raise InputError(
            f"--config {config} is for the {backbone} backbone, but {geometry.path} is a {geometry.backbone} model. "
            f"Use --config {presets[geometry.backbone]}, or name a {backbone} model with --geometry."
        )
