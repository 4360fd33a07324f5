"""What every command shares: messages on stderr, results on stdout, and exit code 2 for a user's mistake."""

import json
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from robot.errors import InputError


@contextmanager
def user_errors() -> Iterator[None]:
    try:
        yield
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        raise SystemExit(2) from None
    except KeyboardInterrupt:
        raise SystemExit(130) from None


def show_result(result: Mapping[str, Any], summary: str, as_json: bool) -> None:
    print(json.dumps(result, allow_nan=False) if as_json else summary)
