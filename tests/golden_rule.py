"""The rule that makes the golden files' weights and inputs from a salt, so that neither needs storing."""

import json
import math
import re
import zlib
from argparse import Namespace
from pathlib import Path

import numpy as np
import torch
from safetensors import safe_open

from policies.geometry.mast3r import Mast3r, Mast3rConfig

GOLDEN = Path(__file__).parent / "golden"
SIZES = ("enc_embed_dim", "enc_depth", "enc_num_heads", "dec_embed_dim", "dec_depth", "dec_num_heads")
GAINS = {
    ("patch_embed.proj", "decoder_embed"): 1 / 16,
    ("attn.proj", "mlp.fc2"): 1 / 64,
    ("qkv", "projq", "projk"): 1.5,
    ("act_postprocess.0.1", "act_postprocess.1.0", "act_postprocess.2.0"): 8,
    ("head.4",): 1 / 4,
}


def read_case(file):
    with safe_open(file, "pt") as golden:
        return json.loads(golden.metadata()["case"])


def uniform(case, name, shape):
    return np.random.RandomState(zlib.crc32(f"{case['salt']}/{name}".encode())).random_sample(shape)


def golden_weight(case, key, shape):
    noise = 2 * uniform(case, key, shape) - 1
    layer = key.removesuffix(".weight").removesuffix(".bias")
    gain = next((gain for endings, gain in GAINS.items() if layer.endswith(endings)), 1)
    if key.endswith(".weight") and len(shape) == 1:
        values = 1 + 0.25 * noise
    elif key.endswith(".bias"):
        values = noise * (0.1 * gain)
    else:
        values = noise * (gain * math.sqrt(3 / math.prod(shape[1:])))
    return torch.from_numpy(values).float()


def golden_model(case, **changes):
    with torch.device("meta"):
        model = Mast3r(Mast3rConfig(**{name: case[name] for name in SIZES}, **changes))
    weights = {}
    for key, tensor in model.state_dict().items():
        name = re.sub(r"layer_rn\.(\d)", lambda alias: f"layer{int(alias[1]) + 1}_rn", key)
        weights[key] = weights[name] if name in weights else golden_weight(case, name, tuple(tensor.shape))
    model.load_state_dict(weights, assign=True)
    return model


def golden_images(case):
    shape = case["batch"], case["height"], case["width"], 3
    return [torch.from_numpy((256 * uniform(case, f"image{view}", shape)).astype(np.uint8)) for view in (1, 2)]


def golden_targets(case):
    """NaN where a pixel is not valid."""
    shape = case["batch"], case["height"], case["width"]
    sample = np.arange(case["batch"])[:, None, None]
    targets = []
    for view in 1, 2:
        points = (2 * uniform(case, f"target{view}", (*shape, 3)) - 1 + (0, 0, 1 + view)) * (sample[..., None] + 1) / 4
        points[uniform(case, f"valid{view}", shape) >= 1 / (sample + view + 0.25)] = np.nan
        targets.append(torch.from_numpy(points).float())
    return targets


def upstream_call(case):
    """The model's description, as upstream's training writes it."""
    return (
        "AsymmetricMASt3R(pos_embed='RoPE100', patch_embed_cls='ManyAR_PatchEmbed', img_size=(512, 512), "
        "head_type='catmlp+dpt', output_mode='pts3d+desc24', depth_mode=('exp', -inf, inf), "
        f"conf_mode=('exp', 1, inf), {', '.join(f'{name}={case[name]}' for name in SIZES)}, "
        "two_confs=True, desc_conf_mode=('exp', 0, inf))"
    )


def write_golden_checkpoint(path, case):
    """An upstream-style .pth of the case "small" (0.2 GB) or "large" (2.8 GB)."""
    sizes = read_case(GOLDEN / f"golden-{case}.safetensors")
    torch.save({"args": Namespace(model=upstream_call(sizes)), "model": golden_model(sizes).state_dict()}, path)
