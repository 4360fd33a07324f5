"""The processes that `torchrun` starts for one command, on one machine or several. Without it there is just one."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import TypeVar

import torch
from accelerate import PartialState
from accelerate.utils import broadcast_object_list

T = TypeVar("T")
_PATIENCE = timedelta(hours=12)  # Some wait while others cache features or validate. torchrun notices a death itself.


def _state() -> PartialState:
    return PartialState(cpu=not torch.accelerator.is_available(), timeout=_PATIENCE)


def device() -> torch.device:
    """This process's own, which `cuda` then means too."""
    found = _state().device
    return torch.device("cpu") if found.type == "cpu" else found


def count() -> int:
    return _state().num_processes


def is_first() -> bool:
    """The first alone writes the run's files."""
    return _state().is_main_process


def own_cores() -> int:
    return (os.cpu_count() or 1) // int(os.environ.get("LOCAL_WORLD_SIZE", 1))


def own_share(items: Sequence[T]) -> Sequence[T]:
    return items[_state().process_index :: count()]


def wait_for_all() -> None:
    _state().wait_for_everyone()


def from_first(work: Callable[[], T]) -> T:
    """The first does the work, and all get its result."""
    return work() if count() == 1 else broadcast_object_list([work() if is_first() else None])[0]


@contextmanager
def threads(number: int) -> Iterator[None]:
    """torch computes with this many in the block, and as before after it."""
    before = torch.get_num_threads()
    torch.set_num_threads(number)
    try:
        yield
    finally:
        torch.set_num_threads(before)
