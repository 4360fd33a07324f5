"""Independent jobs spread over the cores."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from typing import TypeVar

import cv2
import threadpoolctl

from robot.allocator import keep_freed_memory
from robot.errors import InputError
from sst.progress import progress

T = TypeVar("T")
R = TypeVar("R")
_MOST_BY_DEFAULT = 16  # Each worker holds its own simulator and networks.
_QUEUED = 8  # Jobs a worker.


def _start_worker() -> None:
    os.environ["OMP_NUM_THREADS"] = "1"  # Read by torch, which a worker imports later if at all.
    keep_freed_memory()
    cv2.setNumThreads(1)
    threadpoolctl.threadpool_limits(1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """The workers of a killed command would otherwise wait for ever."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def map_jobs(
    job: Callable[[T], R], items: Sequence[T], description: str, workers: int | None, lengthy: bool = False
) -> Iterator[R]:
    """Each item's result, in order. One worker means this process; None means one a core.

    After an error or Ctrl-C, the jobs that have begun may finish, unless they are `lengthy`.
    """
    if workers is None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        workers = min(cores, _MOST_BY_DEFAULT)
    if workers < 1:
        raise InputError(f"--workers must be at least 1, not {workers}.")
    if min(workers, len(items)) <= 1:
        yield from progress(map(job, items), description, len(items))
        return
    others = set(multiprocessing.active_children())
    pool = ProcessPoolExecutor(min(workers, len(items)), multiprocessing.get_context("spawn"), _start_worker)
    try:
        yield from progress(in_order(pool, job, items, _QUEUED * workers), description, len(items))
    except BaseException:
        for worker in set(multiprocessing.active_children()) - others if lengthy else ():
            worker.terminate()
        raise
    finally:
        pool.shutdown(cancel_futures=True)


def in_order(pool: Executor, job: Callable[[T], R], items: Iterable[T], ahead: int) -> Iterator[R]:
    """`pool.map` would queue every item at once, in memory that grows with their number."""
    queued: deque[Future[R]] = deque()
    for item in items:
        queued.append(pool.submit(job, item))
        if len(queued) > ahead:
            yield queued.popleft().result()
    while queued:
        yield queued.popleft().result()
