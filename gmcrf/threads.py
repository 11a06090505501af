"""Runs kernels side by side on Python threads. OpenMP would hang after a fork and clash with torch's."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from functools import cache, partial
from typing import TYPE_CHECKING, Any, Self, TypeVar

from gmcrf._kernels.interrupts import check_stop_events, stop_events

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

Item = TypeVar("Item")
Result = TypeVar("Result")

MOST_THREADS = 256

# How many threads the outermost call was given. Work that dwarfs a block's usual cost, as an encoder's does, takes its
# share of those, so that one block need not run on one core.
_allowance = ContextVar("allowance", default=1)


def thread_count(n_jobs: int | None) -> int:
    """None is every core that the process may use; negative counts go down from that, as in joblib."""
    if n_jobs is not None and n_jobs > 0:
        return min(n_jobs, MOST_THREADS)
    return max(1, min(_cores() + 1 + (n_jobs or -1), MOST_THREADS))


def allowance() -> int:
    """The threads that the call in progress may use in all."""
    return _allowance.get()


class Allowing:
    """Raises the `allowance` for a while."""

    def __init__(self, threads: int) -> None:
        self._threads = threads

    def __enter__(self) -> None:
        self._token = _allowance.set(max(self._threads, _allowance.get()))

    def __exit__(self, *_: object) -> None:
        _allowance.reset(self._token)


def _cores() -> int:
    """joblib gives each worker of a search its share of the cores in OMP_NUM_THREADS."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    processes = sys.modules.get("multiprocessing")  # any worker has imported it
    if processes and processes.current_process().name.startswith("LokyProcess"):
        return min(cores, int(os.environ.get("OMP_NUM_THREADS") or cores))
    return cores


@cache
def _pool() -> "ThreadPoolExecutor":
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(MOST_THREADS, "gmcrf")  # threads start only when needed


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


class _Workers:
    """The threads that work for one call. Stopping them leaves other calls alone."""

    def __init__(self) -> None:
        from threading import Event

        self._stop = Event()
        self._events = (*stop_events.get(), self._stop)  # an outer call's stop reaches them too
        self._running: set[Future[Any]] = set()

    def submit(self, work: Callable[[], Result]) -> "Future[Result]":
        threads = _allowance.get()

        def run() -> Result:
            stop_events.set(self._events)
            _allowance.set(threads)
            return work()

        future = _pool().submit(run)
        self._running.add(future)
        future.add_done_callback(self._running.discard)
        return future

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Make any kernel that is still running raise KeyboardInterrupt, and wait for its thread."""
        self._stop.set()
        for future in self._running.copy():
            future.exception()


def together(work: Callable[[int], Result], count: int) -> list[Result]:
    """[work(0), ..., work(count - 1)], all at once. No thread is still at work when it returns or raises."""
    if count <= 1:
        return [work(0)]
    with _Workers() as workers:
        others = [workers.submit(partial(work, i)) for i in range(1, count)]
        return [work(0), *(other.result() for other in others)]


def each(work: Callable[[Item], Result], items: Iterable[Item], threads: int) -> list[Result]:
    """[work(item) for item in items]. Of several errors, the earliest item's is raised."""
    numbered = list(enumerate(items))
    if threads == 1 or len(numbered) < 2:
        with Allowing(threads):
            return [work(item) for _, item in numbered]
    waiting: Iterator[tuple[int, Item]] = iter(numbered)
    results: dict[int, Result] = {}
    errors: dict[int, Exception] = {}

    def drain(_: int) -> None:
        for i, item in waiting:
            check_stop_events()
            try:
                results[i] = work(item)
            except Exception as error:
                errors[i] = error
            if errors:
                return

    with Allowing(threads):
        together(drain, min(threads, len(numbered)))
    if errors:
        raise errors[min(errors)]
    return [results[i] for i, _ in numbered]


def stream(work: Callable[[Item], Result], items: Iterable[Item], emit: Callable[[Result], None], threads: int) -> None:
    """emit(work(item)) for each item, in order, while later items are being read and worked on.

    Workers do the emitting, so a result never waits for a slow source of items.
    """

    def in_turn(item: Item, previous: "Future[None] | None") -> None:
        try:
            result = work(item)
        finally:
            if previous is not None:
                previous.result()
        emit(result)

    if threads == 1:
        for item in items:
            emit(work(item))
        return
    pending: deque[Future[None]] = deque()
    with Allowing(threads), _Workers() as workers:
        try:
            for item in items:
                if len(pending) == threads:
                    pending.popleft().result()
                pending.append(workers.submit(partial(in_turn, item, pending[-1] if pending else None)))
        except Exception:  # what was read before a bad item is still emitted
            if pending:
                pending[-1].result()
            raise
        if pending:
            pending[-1].result()
