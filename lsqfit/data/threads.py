"""Run tasks on the cores that the process may use, with results in order and only a few in flight."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any, TypeVar

_T = TypeVar("_T")

_blas_lock = threading.Lock()
_blas_users: list[Any] = []  # the first entry restores the host's setting


def core_count(jobs: int | None) -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(jobs or allowed, allowed)


@contextmanager
def blas_threads(count: int) -> Iterator[None]:
    """The setting belongs to the whole process: the first thread in sets it, and the last one out restores it."""
    from threadpoolctl import threadpool_limits

    with _blas_lock:
        _blas_users.append(None if _blas_users else threadpool_limits(count, user_api="blas"))
    try:
        yield
    finally:
        with _blas_lock:
            if limits := _blas_users.pop():
                limits.restore_original_limits()


def in_order(tasks: Iterable[Callable[[], _T]], jobs: int | None) -> Iterator[_T]:
    """The order of results, and so every sum over them, is the same for any number of threads."""
    tasks = iter(tasks)
    first = list(islice(tasks, 2))
    if len(first) < 2:
        yield from (task() for task in first)
        return
    from concurrent.futures import Future, ThreadPoolExecutor

    bytes(16 << 20)  # once it has freed a block this large, glibc reuses memory instead of faulting in new pages
    workers = core_count(jobs)
    running: deque[Future[_T]] = deque()
    with blas_threads(1), ThreadPoolExecutor(workers) as pool:
        try:
            for task in chain(iter(first.pop(0) for _ in range(2)), tasks):
                running.append(pool.submit(task))
                if len(running) > workers:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)
