"""Dataclasses from YAML or JSON values, with every key and type checked."""

from dataclasses import MISSING, fields, is_dataclass
from difflib import get_close_matches
from pathlib import Path
from types import NoneType
from typing import Any, Literal, TypeVar, get_args, get_origin, get_type_hints

import yaml

from robot.errors import InputError

T = TypeVar("T")

_WORDS = {int: "a whole number", float: "a number", bool: "true or false", str: "text", Path: "a path"}
# YAML reads 1e-4 as text.
_ACCEPTED: dict[type, tuple[type, ...]] = {float: (int, float, str), Path: (str, type(Path()))}


def parse_yaml(content: bytes, source: object) -> Any:
    try:
        return yaml.safe_load(content)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"{source} is not valid YAML: {error}") from None


def build(kind: type[T], values: Any, source: object) -> T:
    try:
        return _convert(kind, values, "")
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


def _convert(kind: Any, value: Any, name: str) -> Any:
    options = get_args(kind)

    def wrong(expected: str) -> InputError:
        return InputError(f"`{name}` must be {expected}, not {value!r:.80}.")

    if NoneType in options:
        return None if value is None else _convert(options[0], value, name)
    if is_dataclass(kind):
        if not isinstance(value, dict):
            raise wrong("a group of `name: value` settings")
        return _convert_fields(_variant(kind, value, name), value, name and f"{name}.")
    if get_origin(kind) is Literal:
        if value not in options:
            raise wrong(" or ".join(options))
        return value
    if get_origin(kind) is tuple:
        any_length = options[-1] is ...
        if not isinstance(value, list | tuple) or not (any_length or len(value) == len(options)):
            raise wrong("a list" if any_length else f"a list of {len(options)}")
        return tuple(_convert(options[0], item, name) for item in value)
    if type(value) not in _ACCEPTED.get(kind, (kind,)):
        raise wrong(_WORDS[kind])
    try:
        return kind(value)
    except ValueError:
        raise wrong(_WORDS[kind]) from None


def _variant(base: Any, values: dict[str, Any], name: str) -> Any:
    """A class that has a `kind` of its own stands for the subclass that `values` name; by default, the first."""
    variants = {variant.kind: variant for variant in base.__subclasses__()} if "kind" in vars(base) else {}
    if not variants:
        return base
    choices: Any = Literal
    return variants[_convert(choices[tuple(variants)], values.get("kind", next(iter(variants))), f"{name}.kind")]


def _convert_fields(kind: Any, values: dict[str, Any], prefix: str) -> Any:
    known = {field.name: field for field in fields(kind)}
    for key in values:
        if key not in known:
            choices = get_close_matches(str(key), known, 1) or list(known)
            raise InputError(f"There is no setting `{prefix}{key}`. Did you mean {', '.join(choices)}?")
    for key, field in known.items():
        if key not in values and field.default is MISSING and field.default_factory is MISSING:
            raise InputError(f"`{prefix}{key}` is missing.")
    hints = get_type_hints(kind)
    return kind(**{key: _convert(hints[key], value, prefix + key) for key, value in values.items()})
