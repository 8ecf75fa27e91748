"""Running independent tasks: on the local cores, a ``concurrent.futures`` executor or Dask.

This is the only file that touches Dask.
"""

import concurrent.futures
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property
from typing import Any, Generic, TypeAlias, TypeVar

import torch

from orbitwise._core.errors import Error

Executor: TypeAlias = Any
"""None, a ``concurrent.futures`` executor or a Dask client."""

Shared = TypeVar("Shared")
Task = TypeVar("Task")
Value = TypeVar("Value")


class Workers(Generic[Shared]):
    """Runs any number of rounds of tasks on one value, which a Dask cluster is sent only once."""

    def __init__(self, executor: Executor, shared: Shared) -> None:
        is_known = isinstance(executor, concurrent.futures.Executor | None) or _is_dask(executor)
        if not is_known:
            raise Error(
                "executor must be a concurrent.futures executor or a Dask client, not "
                f"{executor!r}."
            )
        self.executor, self.shared = executor, shared

    @property
    def width(self) -> int:
        """How many tasks run at once."""
        if _is_dask(self.executor):
            return max(1, sum(self.executor.nthreads().values()))
        return getattr(self.executor, "_max_workers", 1)

    def run(
        self, work: Callable[[Shared, Task], Value], tasks: Sequence[Task]
    ) -> Iterator[tuple[Task, Value]]:
        """Each task with ``work(shared, task)``, in the order in which they finish."""
        executor = self.executor
        if executor is None:
            return ((task, work(self.shared, task)) for task in tasks)
        if not _is_dask(executor):
            pending = {executor.submit(work, self.shared, task): task for task in tasks}
            return _collect(pending, concurrent.futures.as_completed)
        import distributed

        pending = {
            executor.submit(_unpack, work, self._sent, _Parcel(task), pure=False): task
            for task in tasks
        }
        return _collect(pending, lambda futures: distributed.as_completed(futures, executor.loop))

    @cached_property
    def _sent(self) -> Any:
        """To every worker, so that losing one loses only the tasks that it held."""
        return self.executor.scatter([_Parcel(self.shared)], broadcast=True, hash=False)[0]


def run_tasks(
    executor: Executor, work: Callable[[Shared, Task], Value], shared: Shared, tasks: Sequence[Task]
) -> Iterator[tuple[Task, Value]]:
    return Workers(executor, shared).run(work, tasks)


@contextmanager
def connect(address: str | None) -> Iterator[Executor]:
    """A client of the Dask scheduler at this address; None if there is no address."""
    if address is None:
        yield None
        return
    try:
        import distributed
    except ImportError:
        raise Error("--scheduler needs Dask. Install orbitwise with its dask extra.") from None
    try:
        client = distributed.Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError):
        raise Error(f"No Dask scheduler answers at {address}. Check --scheduler.") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=60)
        except (TimeoutError, distributed.TimeoutError):
            raise Error(f"The scheduler at {address} has no workers. Start some.") from None
        yield client


class _Parcel:
    """Keeps Dask from searching a value for futures, and rebuilding its containers."""

    def __init__(self, content: Any) -> None:
        self.content = content


def _unpack(work: Callable[[Any, Any], Value], shared: _Parcel, task: _Parcel) -> Value:
    return work(shared.content, task.content)


def _is_dask(executor: Executor) -> bool:
    return any(cls.__module__ == "distributed.client" for cls in type(executor).__mro__)


def _collect(
    pending: dict[Any, Task], as_completed: Callable[[list[Any]], Any]
) -> Iterator[tuple[Task, Any]]:
    try:
        for future in as_completed(list(pending)):
            yield pending.pop(future), future.result()
    finally:
        for future in pending:
            future.cancel()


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
