"""`sst-predict export`."""

from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import tyro

from robot.errors import InputError
from sst.cli.common import Json, show_result
from sst.pose_settings import THRESHOLD, check_threshold


@dataclass(frozen=True)
class Command:
    """Write a compact SST policy or a keypoint model as one ONNX file."""

    model: tyro.conf.Positional[str]
    """A run of `sst-train policy` or `sst-train pose`; or `shipped`, the keypoint model that comes with SST."""
    out: Path
    """A new file."""
    threshold: float = THRESHOLD
    """For a keypoint model, the least score of a detection."""
    json: Json = False

    def run(self) -> None:
        check_threshold(self.threshold)
        if self.out.exists():
            raise InputError(f"{self.out} exists. Give --out a new file's name.")
        if not find_spec("onnxscript"):
            raise InputError("Exporting needs ONNX. In SST's folder, run: pip install -e '.[onnx]'")
        from sst.onnx_files import export_onnx

        result = export_onnx(self.model, self.out, self.threshold)
        summary = f"{self.out} takes {', '.join(result['inputs'])}, and gives {', '.join(result['outputs'])}."
        show_result(result, summary, self.json)
