"""MASt3R and DUSt3R checkpoints, as upstream publishes them: a `.pth` file, or the Hub's folder."""

import json
import pickle
import re
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import huggingface_hub
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from policies.geometry.mast3r import Mast3r, Mast3rConfig
from robot.errors import InputError
from sst.mast3r_arguments import MAX_CHARACTERS, arguments_from_config, config_from_arguments, parse_call
from sst.progress import note

UNTUNED = "naver/MASt3R_ViTLarge_BaseDecoder_512_catmlpdpt_metric"

_CONFIG, _WEIGHTS = "config.json", "model.safetensors"
_FILE_SUFFIXES = (".pth", ".pt", ".ckpt", ".bin", ".safetensors", ".json")
_USUAL_FOLDERS = ("runs", "checkpoints", "weights", "models", "data")


def find_mast3r(name_or_path: str) -> Path:
    """A `.pth` file or a Hub-layout folder on this machine. A Hub name is downloaded, or found in the Hub's cache."""
    path = Path(name_or_path).expanduser()
    if path.exists():
        return (path.parent if path.name in (_CONFIG, _WEIGHTS) else path).absolute()
    if not _is_hub_name(name_or_path):
        raise InputError(
            f"{name_or_path} does not exist. Name a .pth file, a folder with {_CONFIG} and {_WEIGHTS}, "
            f"or a Hub model such as {UNTUNED}."
        )
    note(f"Looking up {name_or_path} on the Hugging Face Hub")
    _read_config(_download(name_or_path, _CONFIG))  # Refuse another kind of model before fetching its gigabytes.
    return _download(name_or_path, _WEIGHTS).parent


def _is_hub_name(text: str) -> bool:
    name = re.fullmatch(r"(\w[\w.-]*)/\w[\w.-]*", text, re.ASCII)
    if not name or text.lower().endswith(_FILE_SUFFIXES):
        return False
    return name[1] not in _USUAL_FOLDERS and not Path(name[1]).exists()


def _download(name: str, filename: str) -> Path:
    try:
        return Path(huggingface_hub.hf_hub_download(name, filename))
    except Exception as error:  # The client's HTTP errors share no base class across its versions.
        cause = str(error.__cause__ or error).partition("\n")[0]
        raise InputError(
            f"{name} is not a path here, and its {filename} cannot be had from the Hugging Face Hub ({cause}). "
            "Check the name and the connection, or download the checkpoint elsewhere and give its path."
        ) from error


def load_mast3r(path: Path, heads: bool = True) -> Mast3r:
    """Every key and shape must fit. Weights are memory-mapped, so with `heads=False` the heads' stay on disk."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Name a .pth file, or a folder with {_CONFIG} and {_WEIGHTS}.")
    file = path / _WEIGHTS if path.is_dir() else path
    config, stored = _read_folder(path) if path.is_dir() else _read_pth(path)
    with torch.device("meta"):
        model = Mast3r(config)
    _check_weights(stored, model, file)
    if not heads:
        model.drop_heads()
    weights = {_main_name(key): tensor for key, tensor in stored.items()}
    model.load_state_dict({key: weights[_main_name(key)].float() for key in model.state_dict()}, assign=True)
    return model.eval()


def save_mast3r(model: Mast3r, folder: Path) -> None:
    """Write the Hub layout, with each shared tensor under one name."""
    if model.downstream_head1 is None:
        raise ValueError("A MASt3R without its heads would make a checkpoint that nothing loads")
    for name in _CONFIG, _WEIGHTS:
        if (folder / name).exists():
            raise InputError(f"{folder / name} already exists. Choose another folder, or remove it.")
    state = model.state_dict()
    aliases = {key: _main_name(key) for key in state if key != _main_name(key)}
    weights = {key: tensor.contiguous() for key, tensor in state.items() if key not in aliases}
    folder.mkdir(parents=True, exist_ok=True)
    partial = folder / f"{_WEIGHTS}.partial"
    save_file(weights, partial, {"format": "pt"} | aliases)
    (folder / _CONFIG).write_text(json.dumps(arguments_from_config(model.config), indent=2) + "\n")
    partial.replace(folder / _WEIGHTS)


def _main_name(key: str) -> str:
    return re.sub(r"\.layer_rn\.([0-3])\.", lambda alias: f".layer{int(alias[1]) + 1}_rn.", key)


def _unusable(file: Path, cause: object) -> InputError:
    return InputError(f"{file}: {cause}. Use a MASt3R or DUSt3R checkpoint with DPT heads, as upstream saves them.")


def _damaged(file: Path) -> InputError:
    return InputError(f"{file} is cut short, damaged or not a checkpoint. Download or copy it again.")


def _read_config(file: Path) -> Mast3rConfig:
    if file.stat().st_size > MAX_CHARACTERS:
        raise _unusable(file, f"the configuration is over {MAX_CHARACTERS} bytes long")
    try:
        arguments = json.loads(file.read_bytes())
        if not isinstance(arguments, dict):
            raise ValueError("the configuration is not a JSON object")
        return config_from_arguments(arguments)
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise _damaged(file) from error
    except (ValueError, OverflowError) as error:
        raise _unusable(file, error) from error


def _read_folder(folder: Path) -> tuple[Mast3rConfig, Mapping[str, Tensor]]:
    for name in _CONFIG, _WEIGHTS:
        if not (folder / name).is_file():
            raise InputError(f"{folder} has no {name}. Name a .pth file, or a folder with {_CONFIG} and {_WEIGHTS}.")
    config = _read_config(folder / _CONFIG)
    try:
        return config, load_file(folder / _WEIGHTS)
    except SafetensorError as error:
        raise _damaged(folder / _WEIGHTS) from error


def _read_pth(file: Path) -> tuple[Mast3rConfig, Mapping[Any, Any]]:
    if file.suffix == ".safetensors":
        raise InputError(f"{file} holds no configuration. Put it in a folder as {_WEIGHTS}, beside its {_CONFIG}.")
    try:
        with torch.serialization.safe_globals([Namespace]):
            checkpoint = torch.load(file, map_location="cpu", weights_only=True, mmap=True)
    except pickle.UnpicklingError as error:
        raise _unusable(file, "it holds more than weights and plain settings, and could run code if loaded") from error
    except PermissionError:
        raise
    except Exception as error:  # What a broken archive raises depends on where it breaks.
        raise _damaged(file) from error
    match checkpoint:
        case {"args": Namespace(model=str(call)), "model": dict(weights)}:
            try:
                return config_from_arguments(parse_call(call)), weights
            except (ValueError, OverflowError) as error:
                raise _unusable(file, error) from error
    raise _unusable(file, "it lacks the weights under 'model' or their description under 'args'")


def _check_weights(stored: Mapping[Any, Any], model: Mast3r, file: Path) -> None:
    expected = model.state_dict()
    if extra := [key for key in stored if key not in expected]:
        raise _unusable(file, f"it has unexpected weights ({len(extra)}), such as {extra[0]!r:.100}")
    if missing := sorted(set(map(_main_name, expected)) - set(map(_main_name, stored))):
        raise _unusable(file, f"it lacks weights ({len(missing)}), such as {missing[0]}")
    for key, tensor in stored.items():
        if not (isinstance(tensor, Tensor) and tensor.is_floating_point() and tensor.is_cpu and not tensor.is_sparse):
            raise _unusable(file, f"{key} is not a dense floating-point tensor")
        if tensor.shape != expected[key].shape:
            shapes = f"{tuple(tensor.shape)}, where the configuration needs {tuple(expected[key].shape)}"
            raise _unusable(file, f"{key} has the shape {shapes}")
    # Views can make a small file stand for more numbers than memory holds.
    if sum({_main_name(key): tensor.nbytes for key, tensor in stored.items()}.values()) > file.stat().st_size:
        raise _unusable(file, "its weights are larger than the file")
    for key, tensor in stored.items():
        name = _main_name(key)
        if name != key and name in stored and not torch.equal(tensor, stored[name]):
            raise _unusable(file, f"{key} and {name} are one weight, but differ")
