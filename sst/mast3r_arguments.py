"""Between `Mast3rConfig` and the constructor arguments that upstream's checkpoints record."""

import ast
import math
import re
from collections.abc import Mapping
from typing import Any

from policies.geometry.base import PATCH
from policies.geometry.mast3r import Mast3rConfig

MAX_CHARACTERS = 10_000  # The released descriptions have under 1,000.

_CLASSES = ("AsymmetricMASt3R", "AsymmetricCroCo3DStereo")
_SIZES = ("enc_embed_dim", "enc_depth", "enc_num_heads", "dec_embed_dim", "dec_depth", "dec_num_heads")
_REQUIRED = (*_SIZES, "pos_embed", "head_type", "output_mode")
_OPTIONAL = ("conf_mode", "desc_conf_mode")
_WITHOUT_EFFECT = ("img_size", "freeze", "mask_ratio")
_CHOICES: dict[str, tuple[object, ...]] = {
    "head_type": ("catmlp+dpt", "dpt"),
    "depth_mode": (["exp", -math.inf, math.inf],),
    "desc_mode": ("norm",),
    "two_confs": (True, False),
    "patch_size": (PATCH,),
    "mlp_ratio": (4,),
    "norm_im2_in_dec": (True,),
    "patch_embed_cls": ("PatchEmbedDust3R", "ManyAR_PatchEmbed"),
    "landscape_only": (True, False),
}


def parse_call(text: str) -> dict[str, Any]:
    """The keywords of a string such as "AsymmetricMASt3R(enc_depth=24, ...)". Nothing in it is evaluated."""
    if len(text) > MAX_CHARACTERS:
        raise ValueError(f"the model's description is over {MAX_CHARACTERS} characters long")
    try:
        match ast.parse(text.strip(), mode="eval").body:
            case ast.Call(func=ast.Name(id=name), args=[], keywords=keywords) if name in _CLASSES:
                return {keyword.arg or "**": _literal(keyword.value) for keyword in keywords}
    except (SyntaxError, RecursionError, MemoryError):  # The last two are the parser's answers to deep nesting.
        pass
    raise ValueError(f"the model's description {text[:60]!r} is not {' or '.join(_CLASSES)} with keyword arguments")


def _literal(node: ast.expr) -> Any:
    match node:
        case ast.Constant(value=value):
            return value
        case ast.Name(id="inf"):
            return math.inf
        case ast.UnaryOp(op=ast.USub(), operand=operand) if isinstance(number := _literal(operand), int | float):
            return -number
        case ast.Tuple(elts=items) | ast.List(elts=items):
            return [_literal(item) for item in items]
    raise ValueError(f"the model's description holds {ast.unparse(node)[:60]!r}, which is not a plain value")


def config_from_arguments(arguments: Mapping[str, Any]) -> Mast3rConfig:
    """Raises ValueError for whatever would make upstream compute another function than ours."""
    if missing := [name for name in _REQUIRED if name not in arguments]:
        raise ValueError(f"the configuration lacks {', '.join(missing)}")
    for name, value in arguments.items():
        if name not in (*_REQUIRED, *_OPTIONAL, *_WITHOUT_EFFECT, *_CHOICES):
            raise ValueError(f"the setting {name!r:.60} is unknown")
        if name in _CHOICES and value not in _CHOICES[name]:
            raise _unsupported(name, value, " or ".join(map(repr, _CHOICES[name])))
    rope = re.fullmatch(r"RoPE(\d+(\.\d+)?)", str(arguments["pos_embed"]))
    if not rope:
        raise _unsupported("pos_embed", arguments["pos_embed"], "like 'RoPE100'")
    describes = arguments["head_type"] == "catmlp+dpt"
    output = re.fullmatch(r"pts3d\+desc([1-9]\d*)" if describes else "pts3d", str(arguments["output_mode"]))
    if not output:
        raise _unsupported("output_mode", arguments["output_mode"], "like 'pts3d+desc24'" if describes else "'pts3d'")
    conf_mode = arguments.get("conf_mode", ["exp", 1, math.inf])
    conf_range = _exp_range("conf_mode", conf_mode)
    desc_conf_range = _exp_range("desc_conf_mode", arguments.get("desc_conf_mode") or conf_mode)
    return Mast3rConfig(
        **{name: arguments[name] for name in _SIZES},
        rope_base=float(rope[1]),
        conf_range=conf_range,
        desc_dim=int(output[1]) if describes else 0,
        desc_conf_range=desc_conf_range if describes and arguments.get("two_confs") else None,
    )


def _exp_range(name: str, mode: object) -> tuple[float, float]:
    match mode:
        case ["exp", int() | float() as low, int() | float() as high]:
            return float(low), float(high)
    raise _unsupported(name, mode, "like ('exp', 1, inf)")


def _unsupported(name: str, value: object, wanted: str) -> ValueError:
    return ValueError(f"{name} is {value!r:.60}, but must be {wanted}")


def arguments_from_config(config: Mast3rConfig) -> dict[str, Any]:
    arguments = {name: getattr(config, name) for name in _SIZES} | {
        "pos_embed": f"RoPE{config.rope_base}".removesuffix(".0"),
        "img_size": [512, 512],
        "patch_embed_cls": "PatchEmbedDust3R",
        "landscape_only": False,
        "head_type": "catmlp+dpt" if config.desc_dim else "dpt",
        "output_mode": f"pts3d+desc{config.desc_dim}" if config.desc_dim else "pts3d",
        "depth_mode": ["exp", -math.inf, math.inf],
        "conf_mode": ["exp", *config.conf_range],
    }
    if config.desc_dim and config.desc_conf_range:
        arguments |= {"two_confs": True, "desc_conf_mode": ["exp", *config.desc_conf_range]}
    return arguments
