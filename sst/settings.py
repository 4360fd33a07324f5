"""The training commands' settings: a preset, then a YAML file, then flags. No torch, so that `--help` is quick."""

from dataclasses import dataclass, field
from difflib import get_close_matches
from importlib.resources import files
from pathlib import Path
from typing import Any, ClassVar, Literal, TypeVar

from policies.settings import CompactSettings, PolicySettings, SSTSettings, require, require_positive
from robot.errors import InputError
from sst.data.reading import ReadSettings, Select
from sst.typed import build, parse_yaml

MAX_SIDE = 2048
MAX_CHUNK_STEPS = 1000
MAX_LOADERS = 256


@dataclass(frozen=True, kw_only=True)
class RunSettings:
    trains: ClassVar[str]  # The subcommand, which each preset names.
    default_preset: ClassVar[str]

    data: Path
    """The folder to learn from."""
    out: Path
    """The run's folder. The same command again resumes an unfinished run."""
    config: str = ""
    """A preset's name or a YAML file. Flags override it."""
    size: tuple[int, int] = (144, 256)
    """The working height and width of the images; multiples of 16. A policy's height follows its recordings."""
    steps: int | None = None
    """Optimiser steps."""
    epochs: int = 100
    """Passes over the training samples, in place of a number of steps."""
    batch_size: int = 32
    """Samples that go through the model together."""
    accumulate: int = 1
    """Batches whose gradients are averaged into one step."""
    optimiser: Literal["adam", "adamw", "muon"] = "adamw"
    """Adam adds weight decay to the gradient; AdamW applies it apart; Muon orthogonalises each matrix's update."""
    lr: float = 2e-3
    """The highest learning rate."""
    weight_decay: float = 1e-4
    """Weight decay."""
    schedule: Literal["cosine", "linear", "linear-epochs", "constant"] = "cosine"
    """After a warm-up, `cosine` decays to zero and `linear` to 1%; `linear-epochs` does that in `epochs` stairs."""
    sgd_after: int | None = None
    """The last step of AdamW, after which SGD takes over."""
    sgd_lr: float | None = None
    """The highest learning rate of SGD, on the same schedule. None is `lr`."""
    ema: float | None = None
    """The decay of a moving average of the weights, which is then what is validated and saved."""
    ema_power: float | None = None
    """The average's decay rises to `ema` as 1 - (1 + step)^-power. None rises over about 2,000 steps."""
    clip: float | None = 1.0
    """The largest gradient norm."""
    save_every: int = 500
    """Steps between validations and saves."""
    seed: int = 0
    """Decides the first weights, the batches and the held-out episodes."""
    loaders: int | None = None
    """Processes that prepare batches; they do not affect the result. None: up to 16 if a GPU waits for image files."""
    json: bool = False
    """Print the result as one JSON object."""

    def __post_init__(self) -> None:
        require_positive(self, "steps", "epochs", "batch_size", "accumulate", "lr", "clip", "save_every")
        require(self, "loaders", 0 <= (self.loaders or 0) <= MAX_LOADERS, f"from 0 to {MAX_LOADERS}")
        require_positive(self, "sgd_after", "sgd_lr", "ema_power")
        require(self, "sgd_after", self.sgd_after is None or self.optimiser == "adamw", "None except with adamw")
        require(self, "ema", self.ema is None or 0 < self.ema < 1, "above 0 and under 1")
        require(self, "weight_decay", 0 <= self.weight_decay <= 1, "from 0 to 1")
        require(self, "seed", 0 <= self.seed < 2**32, "from 0 to 2^32 - 1")
        fits = all(0 < side <= MAX_SIDE and side % 16 == 0 for side in self.size)
        require(self, "size", fits, f"a height and a width that are multiples of 16, up to {MAX_SIDE}")


@dataclass(frozen=True, kw_only=True)
class TrainingSettings(RunSettings):
    """For runs that involve a geometry model."""

    geometry: str | None = None
    """A geometry model: a run, a MASt3R checkpoint file or a Hub name."""
    backbone: Literal["compact", "mast3r"] = "compact"
    """The kind of geometry model that these settings are meant for."""


@dataclass(frozen=True, kw_only=True)
class GeometryTraining(TrainingSettings):
    """Train a stereo geometry model on pairs from `sst-data synth`, from scratch or from `--geometry`."""

    trains = "geometry"
    default_preset = "geometry"

    real: Path | None = None
    """Model-labelled real pairs from `sst-data label`, to mix in."""
    real_share: float = 0.25
    """The share of the samples that come from `--real`, whatever the two sets' sizes."""
    loss: Literal["normalised", "metric"] = "normalised"
    """MASt3R's loss. The paper's `normalised` leaves the scale free; `metric` teaches it too."""
    gradient_checkpointing: bool = False
    """Recompute MASt3R's activations in the backward pass, to save memory."""
    model: CompactSettings = field(default_factory=CompactSettings)
    """The compact model's sizes, when it is trained from scratch."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self, "real_share", 0 < self.real_share < 1, "above 0 and under 1")
        if self.backbone != "mast3r":
            require(self, "loss", self.loss == "normalised", "left out unless MASt3R is fine-tuned")
            require(self, "gradient_checkpointing", not self.gradient_checkpointing, "off unless MASt3R is fine-tuned")
        model = self.model
        require_positive(model, "channels", "width", "blocks")
        require(model, "width", model.width % 32 == 0, "a multiple of 32")
        least, greatest = model.disparities
        require(model, "disparities", least < greatest and least % 4 == greatest % 4 == 0, "rising multiples of 4")


@dataclass(frozen=True, kw_only=True)
class PolicyTraining(TrainingSettings):
    """Train a policy on demonstrations: SST over a frozen geometry model, or with --config ACT, SRT or diffusion."""

    trains = "policy"
    default_preset = "sst-compact"

    calibration: tuple[Path, ...] = ()
    """The endoscope's calibration file or files."""
    pose: str | None = None
    """The keypoint model, for a policy that reads keypoints: a run of `sst-train pose`. None is the shipped one."""
    select: Select = ()
    hold_out: tuple[str, ...] = ()
    """Validate on these episodes, such as tissue=3; or on a tenth of one label's values, such as tissue."""
    read: ReadSettings = field(default_factory=ReadSettings)
    cache: Path | None = None
    """Where to keep the frozen features, so that runs can share them. By default, `cache` in the run's folder."""
    augment: bool = False
    """For SST: vary the frames' colours. The geometry model then runs at every step, in place of the cache."""
    minutes: float | None = None
    """Train for this long, in place of steps or epochs. Reading and caching count; the schedule spans the rest."""
    untrained_backbone: bool = False
    """An ablation: give the compact geometry model random weights."""
    rate_hz: float | None = None
    """Actions a second. None keeps the recording's rate."""
    sample_every: int = 1
    """Learn from the images of one step in this many, which divides the cache's size and time. Chunks stay whole."""
    chunk_s: float | None = None
    """How far ahead one prediction reaches, in seconds."""
    chunk_steps: int = 100
    """The actions in one prediction, in place of a time."""
    codec: Literal["step-delta", "hybrid-relative"] = "step-delta"
    """How motion is written as actions."""
    model: PolicySettings = field(default_factory=SSTSettings)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(self, "rate_hz", "sample_every", "chunk_s", "chunk_steps", "minutes")
        model, compact = self.model, self.backbone == "compact"
        if isinstance(model, SSTSettings):
            require(model, "landmarks", compact or not model.landmarks, "0 without the compact backbone")
        unused = f"left out for {model.kind}, which has no geometry model"
        require(self, "geometry", model.reads_geometry or self.geometry is None, unused)
        require(self, "backbone", model.reads_geometry or compact, unused)
        require(self, "augment", model.reads_geometry or not self.augment, f"{unused}; it has `vision.jitter`")
        require(self, "loaders", not (self.augment and self.loaders), "0 with `augment`")
        require(self, "pose", model.reads_keypoints or self.pose is None, "left out unless the policy reads keypoints")
        if self.untrained_backbone:
            require(self, "untrained_backbone", model.reads_geometry and compact, "off without the compact backbone")

    def steps_per_chunk(self, rate_hz: float) -> int:
        steps = self.chunk_steps if self.chunk_s is None else round(self.chunk_s * rate_hz)
        if not 1 <= steps <= MAX_CHUNK_STEPS:
            raise InputError(
                f"A chunk would have {steps} steps at {rate_hz:g} Hz, but needs 1 to {MAX_CHUNK_STEPS}. "
                "Change --chunk-s, --chunk-steps or --rate-hz."
            )
        return steps


S = TypeVar("S", bound=RunSettings)

# Two ways to give one length. The second wins unless it is None, so giving the first alone clears the second.
ALTERNATIVES = (("epochs", "steps"), ("epochs", "minutes"), ("steps", "minutes"), ("chunk_steps", "chunk_s"))


def load_settings(kind: type[S], config: str | None = None, **overrides: Any) -> S:
    """For example `load_settings(PolicyTraining, data=demos, out=run, steps=100, model={"width": 64})`."""
    return build(kind, _overlay(read_config(kind, config), overrides), config or kind.default_preset)


def read_config(kind: type[RunSettings], config: str | None) -> dict[str, Any]:
    """A preset's values; or a file's, over the preset that its `config` key names, or else over the default one."""
    config = config or kind.default_preset
    presets = _presets(kind.trains)
    if config in presets:
        return presets[config] | {"config": config}
    if not Path(config).is_file():
        raise _unknown_preset(config, kind, "is neither a file nor a preset")
    values = parse_yaml(Path(config).read_bytes(), config) or {}
    if not isinstance(values, dict) or values.pop("trains", kind.trains) != kind.trains:
        raise InputError(f"{config} must hold `name: value` settings for `sst-train {kind.trains}`.")
    base = str(values.get("config", kind.default_preset))
    if base not in presets:
        raise _unknown_preset(base, kind, f"(`config` in {config}) is not a preset")
    return _overlay(presets[base], values) | {"config": config}


def _presets(trains: str) -> dict[str, dict[str, Any]]:
    found = (file for file in files("configs").iterdir() if file.name.endswith(".yaml"))
    presets = {file.name.removesuffix(".yaml"): parse_yaml(file.read_bytes(), file) for file in found}
    return {name: values for name, values in sorted(presets.items()) if values.pop("trains", None) == trains}


def _unknown_preset(name: str, kind: type[RunSettings], fault: str) -> InputError:
    presets = list(_presets(kind.trains))
    nearest = "".join(f" Did you mean {match}?" for match in get_close_matches(name, presets, 1))
    return InputError(f"{name} {fault} of `sst-train {kind.trains}`.{nearest} The presets are {', '.join(presets)}.")


def _overlay(base: dict[str, Any], top: dict[str, Any]) -> dict[str, Any]:
    merged = base | {cleared: None for given, cleared in ALTERNATIVES if given in top and cleared in base}
    for key, value in top.items():
        below: Any = base.get(key)
        nested = isinstance(value, dict) and isinstance(below, dict)
        same_kind = nested and value.get("kind", below.get("kind")) == below.get("kind")
        merged[key] = _overlay(below, value) if same_kind else value
    return merged
