"""What every command shares: messages on stderr, results on stdout, and exit code 2 for a user's mistake."""

import json
import pkgutil
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from typing import Annotated, Any

import tyro

from policies.settings import Precision
from robot.errors import InputError


def _number(kind: type, low: float, high: float) -> Any:
    """Parses a flag that must lie in a range."""

    def parse(words: list[str]) -> Any:
        value = kind(words[0])
        if not low <= value <= high:
            raise ValueError(f"it must be from {low} to {high}, not {words[0]}")
        return value

    return tyro.constructors.PrimitiveConstructorSpec(
        1, kind.__name__.upper(), parse, lambda value: isinstance(value, kind), lambda value: [str(value)]
    )


Count = Annotated[int, _number(int, 1, 10_000_000), tyro.conf.arg(help="How many.")]
Seed = Annotated[int, _number(int, 0, 2**32 - 1), tyro.conf.arg(help="Different seeds share no scene.")]
Milliseconds = Annotated[float, _number(float, 0, 2000)]
Json = Annotated[bool, tyro.conf.FlagCreatePairsOff, tyro.conf.arg(help="Print the result as one JSON object.")]
Workers = Annotated[int | None, tyro.conf.arg(help="Processes to work in. None is one a core, up to 16.")]
WantedPrecision = Annotated[
    Precision | None,
    tyro.conf.arg(help="The coarsest to try; it must agree with float32. None is bfloat16 where that is faster."),
]


@contextmanager
def user_errors() -> Iterator[None]:
    usual = threading.excepthook

    def from_thread(ended: threading.ExceptHookArgs) -> None:
        """TensorBoard writes in a thread, which may be the first to meet a full disk."""
        if isinstance(ended.exc_value, OSError):
            print(f"error: {ended.exc_value}", file=sys.stderr)
        else:
            usual(ended)

    threading.excepthook = from_thread
    try:
        yield
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        raise SystemExit(2) from None
    except ModuleNotFoundError as error:
        if error.name not in ("mujoco", "warp"):
            raise
        print(f"error: {error}. The simulator and its renderer are installed from Python 3.11 on.", file=sys.stderr)
        raise SystemExit(2) from None
    except KeyboardInterrupt:
        raise SystemExit(130) from None
    finally:
        threading.excepthook = usual


def show_result(result: Mapping[str, Any], summary: str, as_json: bool) -> None:
    print(json.dumps(result, allow_nan=False) if as_json else summary)


def run_subcommand(package: str, program: str, argv: list[str] | None) -> None:
    """Each module of `package` holds a `Command` dataclass with `run`. `import_` is the subcommand `import`."""
    names = [module.name for module in pkgutil.iter_modules(import_module(package).__path__)]
    commands = {name.rstrip("_"): import_module(f"{package}.{name}").Command for name in names}
    with user_errors():
        tyro.extras.subcommand_cli_from_dict(commands, prog=program, args=argv).run()
