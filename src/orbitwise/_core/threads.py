"""Using every core on work that is made of many small tensor operations."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

Task = TypeVar("Task")
Value = TypeVar("Value")


def on_all_cores(
    work: Callable[[Task], Value], tasks: Sequence[Task], most: int | None = None
) -> Iterator[Value]:
    """Results in order. Each core takes whole tasks, which beats splitting every operation.

    Within a task torch has that task's share of the cores, so nested calls do not multiply threads.
    """
    cores = torch.get_num_threads()
    workers = min(cores, len(tasks), most or cores)
    if workers < 2:
        yield from map(work, tasks)
        return
    _load_cuda_linear_algebra()
    pool = ThreadPoolExecutor(workers, initializer=_use_cores, initargs=(cores // workers,))
    try:
        yield from pool.map(work, tasks)
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(cores)  # the count is per thread, but new threads start from the last


def _load_cuda_linear_algebra() -> None:
    """torch loads it at the first call, which fails if two threads make that call at once."""
    if torch.cuda.is_initialized():
        torch.linalg.inv(torch.ones(1, 1).cuda())


def _use_cores(count: int) -> None:
    torch.get_num_threads()  # a thread's first call resets its count, so get that over with
    torch.set_num_threads(count)
