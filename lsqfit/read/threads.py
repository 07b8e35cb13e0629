"""Run tasks on the cores that the process may use, with results in order and only a few in flight."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from itertools import chain, islice
from typing import TypeVar

_T = TypeVar("_T")
BLAS_THREAD_SETTINGS = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "BLIS_NUM_THREADS")

# Once it has freed a block this large, glibc reuses memory instead of faulting in new pages. These are never touched.
bytes(16 << 20)


def core_count(jobs: int | None) -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(jobs or allowed, allowed)


class _BlasLimit:
    """OpenBLAS has one setting for the whole process, which threadpoolctl lets only the thread that set it restore.

    So a thread of our own holds the limit from when the first caller comes until the last one leaves.
    """

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0

    @contextmanager
    def __call__(self, count: int) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._start(count)
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._released.set()
                    self._holder.join()

    def _start(self, count: int) -> None:
        from threadpoolctl import ThreadpoolController

        self.libraries = ThreadpoolController().select(user_api="blas")  # the search takes some milliseconds

        def hold() -> None:
            with ExitStack() as stack:
                try:
                    stack.enter_context(self.libraries.limit(limits=count))
                finally:
                    held.set()
                self._released.wait()

        held, self._released = threading.Event(), threading.Event()
        self._holder = threading.Thread(target=hold, daemon=True)
        self._holder.start()
        held.wait()


blas_threads = _BlasLimit()


def in_order(tasks: Iterable[Callable[[], _T]], jobs: int | None) -> Iterator[_T]:
    """The order of results, and so every sum over them, is the same for any number of threads."""
    tasks = iter(tasks)
    first = list(islice(tasks, 2))
    if len(first) < 2:
        yield from (task() for task in first)
        return
    from concurrent.futures import Future, ThreadPoolExecutor

    def limit_own_blas() -> None:
        """Where the limit is per thread, as in MKL."""
        if not is_limited:
            blas_threads.libraries.limit(limits=1)

    workers, is_limited = core_count(jobs), all(os.environ.get(name) == "1" for name in BLAS_THREAD_SETTINGS)
    running: deque[Future[_T]] = deque()
    limit = nullcontext() if is_limited else blas_threads(1)
    with limit, ThreadPoolExecutor(workers, initializer=limit_own_blas) as pool:
        # None is cancelled if the caller stops early, since a task may be waiting for the one before it.
        for task in chain(iter(first.pop(0) for _ in range(2)), tasks):
            running.append(pool.submit(task))
            if len(running) > workers:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
