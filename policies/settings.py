"""The networks' sizes. Kept apart from the networks so that commands can list them without importing torch."""

from dataclasses import dataclass, field
from typing import ClassVar, Literal

from robot.errors import InputError

MOST_FRAMES = 4  # The control loop keeps no more.
Precision = Literal["int8", "bfloat16", "float32"]  # The coarsest first.


def require(settings: object, name: str, holds: bool, rule: str) -> None:
    if not holds:
        raise InputError(f"The setting `{name}` must be {rule}, not {getattr(settings, name)}.")


def require_positive(settings: object, *names: str) -> None:
    for name in names:
        value = getattr(settings, name)
        require(settings, name, value is None or 0 < value < float("inf"), "positive and finite")


@dataclass(frozen=True)
class PolicySettings:
    """A subclass registers a policy: `model: {kind: NAME}` then chooses it, in a preset and in a checkpoint."""

    network: ClassVar[str]  # The `Policy`, as module:class.
    reads_geometry: ClassVar[bool] = False  # A frozen geometry's features, rather than images.
    bounded_actions: ClassVar[bool] = False  # Whether actions are scaled into [-1, 1], rather than standardised.

    kind: str = ""

    @property
    def frames(self) -> int:
        """The consecutive steps whose images it reads."""
        return 1

    @property
    def reads_wrists(self) -> bool:
        return False

    @property
    def reads_keypoints(self) -> bool:
        return False

    @property
    def narrowed_to(self) -> int | None:
        """The components that it reads of each token level, if not the whole."""
        return None


@dataclass(frozen=True)
class SSTSettings(PolicySettings):
    network = "policies.sst:SSTPolicy"
    reads_geometry = True

    kind: Literal["sst"] = "sst"
    """The policy. --config chooses another."""
    width: int = 768
    """The decoder's width."""
    layers: int = 12
    """Decoder layers."""
    heads: int = 12
    """Attention heads."""
    connector: Literal["msfc", "msc", "lfc"] = "msfc"
    """MSFC fuses the token levels. The paper's ablations: MSC keeps them apart, and LFC takes the last alone."""
    level_width: int = 192
    """The width that the connector projects each token level to."""
    token_channels: int | None = None
    """Keep only this many principal components of each token level, in four bits each, to shrink the cache."""
    landmarks: int = 0
    """3-D landmarks. They need the compact backbone."""
    landmark_looks: int = 0
    """Numbers in which each landmark also tells how the picture looks there, such as whether jaws hold a thread."""
    token_dropout: float = 0.0
    """The share of training steps that see no tokens, so that the landmarks must learn."""
    keypoints: bool = False
    """Read a token for each arm's instrument, from the keypoint model, which then also feeds the visibility guard."""
    keypoint_dropout: float = 0.5
    """The share of those tokens that training blanks, so that the policy works when nothing is detected."""
    loss: Literal["mse", "l1"] = "mse"
    """The loss on normalised actions."""

    def __post_init__(self) -> None:
        _require_transformer(self)
        require_positive(self, "level_width", "token_channels")
        require(self, "token_channels", (self.token_channels or 0) % 2 == 0, "even")
        require(self, "landmarks", self.landmarks == 0 or self.landmarks > 1, "0, or at least 2")
        require(self, "landmark_looks", self.landmark_looks >= 0, "at least 0")
        require(self, "token_dropout", 0 <= self.token_dropout < 1, "at least 0 and under 1")
        require(self, "token_dropout", bool(self.landmarks) or not self.token_dropout, "0 without landmarks")
        require(self, "keypoint_dropout", 0 <= self.keypoint_dropout <= 1, "from 0 to 1")

    @property
    def reads_keypoints(self) -> bool:
        return self.keypoints

    @property
    def narrowed_to(self) -> int | None:
        return self.token_channels


@dataclass(frozen=True)
class VisionSettings:
    pretrained: str | None = "timm/resnet18.tv_in1k"
    """ResNet-18 weights to start from: a Hub name or a safetensors file. None starts from scratch, with GroupNorm."""
    stages: int = 4
    """ResNet-18's stages that are kept. With 4 a feature covers 32 pixels a side; with 3, 16."""
    frozen_stages: int = 0
    """The first stages, with the stem, that keep their pretrained weights. They need no backward pass."""
    per_camera: bool = False
    """Give each camera a ResNet of its own."""
    crop: float = 1.0
    """The share of each side that is seen: at a random place in training, and in the middle afterwards."""
    turn_deg: float = 0.0
    """The most by which training turns an image."""
    jitter: float = 0.0
    """The most by which training changes brightness, contrast and saturation."""

    def __post_init__(self) -> None:
        require(self, "stages", 1 <= self.stages <= 4, "from 1 to 4")
        require(self, "frozen_stages", 0 <= self.frozen_stages <= self.stages, "from 0 to `stages`")
        require(self, "frozen_stages", bool(self.pretrained) or not self.frozen_stages, "0 without `pretrained`")
        require(self, "crop", 0.5 <= self.crop <= 1, "from 0.5 to 1")
        require(self, "turn_deg", 0 <= self.turn_deg <= 45, "from 0 to 45")
        require(self, "jitter", 0 <= self.jitter < 1, "at least 0 and under 1")


@dataclass(frozen=True)
class ACTSettings(PolicySettings):
    network = "policies.act:ACTPolicy"

    kind: Literal["act"] = "act"
    """The policy. --config chooses another."""
    width: int = 512
    """The transformers' width."""
    feed_forward: int = 3200
    """The width of their MLPs."""
    heads: int = 8
    """Attention heads."""
    encoder_layers: int = 4
    """Layers over the images' tokens."""
    layers: int = 7
    """Decoder layers."""
    style_layers: int = 4
    """Layers of the CVAE's encoder, which only training runs."""
    latent: int = 32
    """The width of the CVAE's latent."""
    kl_weight: float = 10.0
    """The weight of its divergence from the prior."""
    dropout: float = 0.1
    """Dropout in the transformers."""
    proprioception: bool = True
    """Read the jaw angles. SRT does not."""
    wrist_cameras: bool = False
    """Read every further camera of the demonstrations, as SRT does."""
    vision: VisionSettings = field(default_factory=VisionSettings)

    def __post_init__(self) -> None:
        _require_transformer(self)
        require_positive(self, "feed_forward", "encoder_layers", "style_layers", "latent", "kl_weight")
        require(self, "dropout", 0 <= self.dropout < 1, "at least 0 and under 1")

    @property
    def reads_wrists(self) -> bool:
        return self.wrist_cameras


@dataclass(frozen=True)
class DiffusionSettings(PolicySettings):
    network = "policies.diffusion:DiffusionPolicy"
    bounded_actions = True

    kind: Literal["diffusion"] = "diffusion"
    """The policy. --config chooses another."""
    widths: tuple[int, ...] = (512, 1024, 2048)
    """The channels of each level of the U-Net; multiples of 8."""
    observed_steps: int = 2
    """The consecutive steps whose images it reads."""
    spatial_points: int = 32
    """The points that the spatial softmax finds in each image."""
    noise_steps: int = 100
    """DDPM's levels of noise."""
    sampler: Literal["ddim", "ddpm"] = "ddim"
    """How a chunk is drawn."""
    sampling_steps: int = 16
    """The U-Net's passes for one chunk."""
    target: Literal["epsilon", "sample"] = "epsilon"
    """Whether the U-Net predicts the noise or the clean chunk."""
    vision: VisionSettings = field(default_factory=VisionSettings)

    def __post_init__(self) -> None:
        require_positive(self, "spatial_points", "noise_steps")
        require(self, "widths", bool(self.widths) and all(n > 0 and n % 8 == 0 for n in self.widths), "multiples of 8")
        require(self, "observed_steps", 1 <= self.observed_steps <= MOST_FRAMES, f"from 1 to {MOST_FRAMES}")
        require(self, "sampling_steps", 1 <= self.sampling_steps <= self.noise_steps, "from 1 to `noise_steps`")

    @property
    def frames(self) -> int:
        return self.observed_steps


def _require_transformer(model: SSTSettings | ACTSettings) -> None:
    require_positive(model, "width", "layers", "heads")
    require(model, "width", model.width % 4 == model.width % model.heads == 0, "a multiple of 4 and of `heads`")


@dataclass(frozen=True)
class CompactSettings:
    channels: int = 32
    """The width of the convolutions at a quarter of the image's size."""
    width: int = 96
    """The tokens' width; a multiple of 32."""
    blocks: int = 4
    """Transformer blocks. Each gives one token level."""
    disparities: tuple[int, int] = (-24, 72)
    """The least and greatest disparity that is searched, in pixels of half the working size; multiples of 4."""

    def __post_init__(self) -> None:
        least, greatest = self.disparities
        require(self, "disparities", -2048 <= least <= greatest <= 2048, "the least and the greatest, within 2048 of 0")


@dataclass(frozen=True)
class PoseSettings:
    scale: Literal["n", "s", "m", "l", "x"] = "n"
    """The network's size, from 3 to 69 million parameters."""
    strides: tuple[int, ...] = (8, 16, 32)
    """The levels that detect. Stride 8 is for small objects, and is much the dearest."""
    keypoint_width: int | None = None
    """The keypoint branch's width. None is YOLOv8's."""
    rounds: int = 0
    """Ours: how often each keypoint looks at the image around itself and moves."""


@dataclass(frozen=True)
class PoseLosses:
    box: float = 7.5
    """The weight of 1 - CIoU."""
    classes: float = 0.5
    """The weight of the class scores' cross-entropy."""
    distribution: float = 1.5
    """The weight of the loss on the bins of a box's sides."""
    keypoints: float = 12.0
    """The paper's alpha: the weight of 1 - keypoint similarity."""
    confidence: float = 0.0
    """Its beta: the weight of telling in view from outside."""
    occlusion: float = 1.0
    """Its gamma: the weight of telling outside, occluded and visible apart."""
    distance: float = 0.0
    """Ours: the weight of the keypoints' plain distance, which still pulls when they are far off or nearly right."""
    refined: float = 0.25
    """Ours: the weight of each pixel of error that a round leaves."""
    occluded: float = 1.0
    """Ours: how many times an occluded keypoint counts in the occlusion loss, since they are few."""
    heat: float = 0.0
    """Ours: the weight of heat maps, which teach every cell where the nearest keypoints are."""
    parts: float = 0.0
    """Ours: the weight of segmenting shaft, wrist and jaws. Only Surgical3D has the masks for it."""
