"""Upstream's MASt3R at the released size, with untrained weights. Its checkout must be on the path."""

import math
import statistics

import torch
from clock import DEVICE, Figures, median_ms, now, pairs, report
from mast3r.model import AsymmetricMASt3R

SIZES = {"enc_embed_dim": 1024, "enc_depth": 24, "enc_num_heads": 16}
SIZES |= {"dec_embed_dim": 768, "dec_depth": 12, "dec_num_heads": 12}


def mast3r() -> Figures:
    model = AsymmetricMASt3R(
        **SIZES,
        pos_embed="RoPE100",
        img_size=(512, 512),
        head_type="catmlp+dpt",
        output_mode="pts3d+desc24",
        two_confs=True,
        desc_conf_mode=("exp", 0, math.inf),
        landscape_only=False,
    )
    model.to(DEVICE).eval()
    frames, normed, trunks = pairs(), [], []
    model.dec_norm.register_forward_hook(lambda *_: normed.append(now()))  # The trunk's last layer.

    @torch.inference_mode()
    def forward() -> None:
        start = now()
        eyes = torch.from_numpy(next(frames)).to(DEVICE).permute(0, 3, 1, 2) / 127.5 - 1
        model(*({"img": eye[None].contiguous(), "instance": [str(n)]} for n, eye in enumerate(eyes)))
        trunks.append(normed[-1] - start)

    return {"forward_ms": median_ms(forward), "trunk_ms": 1000 * statistics.median(trunks[1:])}


report({"mast3r": mast3r})
