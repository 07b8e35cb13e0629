"""Have Dask do a pass: one task for each file or Parquet row group, by the code that runs here."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from functools import partial
from pkgutil import resolve_name
from typing import Any, TypeVar

from lsqfit.design.problem import Problem
from lsqfit.errors import DataError, LsqfitError, UsageError
from lsqfit.options import Reading
from lsqfit.read.dataset import Dataset
from lsqfit.read.parquet import ParquetTable

_CONNECT_SECONDS = 5
_WORKER_SECONDS = 30
# Asked by this name through the standard library, a machine that lacks lsqfit can still say so.
_VERSION_NAME = "lsqfit:__version__"
_VERSION = resolve_name(_VERSION_NAME)
_T = TypeVar("_T")


def map_shares(dataset: Dataset, problem: Problem, task: Callable[[Dataset, Problem, int], _T]) -> Iterator[_T]:
    """`task` is given the number of its file. Results come in the files' order, and none is kept, so memory is flat."""
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise UsageError("--scheduler needs Dask: install lsqfit with its `cluster` extra.") from None
    if not dataset.sources or not all(source.can_reopen for source in dataset.sources):
        raise UsageError("--scheduler needs files that the workers can open, not a pipe or data in memory.")
    if dataset.is_numbered(problem.request):
        raise UsageError("--scheduler cannot fit against the row number. Give an x column.")
    paths, address = list(map(os.path.abspath, dataset.paths)), dataset.reading.scheduler
    reading = dataset.reading._replace(scheduler=None, progress=None, jobs=1)
    shares = list(_shares(dataset, problem))
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise DataError(f"The Dask scheduler at {address} cannot be reached ({error}). Check the address.") from None
    remote = partial(_run_share, _VERSION, paths, reading, task)
    try:
        with client:
            _check_versions(client, address)
            futures = deque(client.submit(remote, *share, pure=False) for share in shares)
            while futures:
                if dataset.reading.progress:
                    dataset.reading.progress("Reading with Dask", 1 - len(futures) / len(shares))
                yield _result(client, futures.popleft())
    except (OSError, CancelledError, KilledWorker, ImportError) as error:
        raise DataError(
            f"The Dask scheduler at {address} failed ({str(error).strip() or 'no answer'}). "
            "Check that it has workers, and that they run this version of lsqfit."
        ) from None


def _check_versions(client: Any, address: str | None) -> None:
    """The scheduler unpacks our tasks too. With another version, the same names could mean other sums."""
    try:
        on_scheduler = client.run_on_scheduler(resolve_name, _VERSION_NAME)
    except (ImportError, AttributeError) as error:
        on_scheduler = error
    on_workers = client.run(resolve_name, _VERSION_NAME, on_error="return")
    found = {f"scheduler at {address}": on_scheduler} | {f"worker at {name}": each for name, each in on_workers.items()}
    for machine, version in found.items():
        if version != _VERSION:
            raise _other_version(machine, version, _VERSION)


def _other_version(machine: str, theirs: object, ours: str) -> DataError:
    has = f"lsqfit {theirs}" if isinstance(theirs, str) else "no lsqfit"
    return DataError(f"The Dask {machine} has {has}. Install lsqfit-cli {ours} on the scheduler and on every worker.")


def _shares(dataset: Dataset, problem: Problem) -> Iterator[tuple[int, Problem]]:
    for number, source in enumerate(dataset.sources):
        table = dataset.table(number) if source.is_parquet else None
        for group in range(len(table.row_groups)) if isinstance(table, ParquetTable) else [None]:
            yield number, problem._replace(request=problem.request._replace(row_group=group))


def _result(client: Any, future: Any) -> Any:
    """A task may take any time, as long as some worker is left to do it."""
    while True:
        try:
            result = future.result(timeout=1)
        except TimeoutError:
            client.wait_for_workers(1, timeout=_WORKER_SECONDS)
            continue
        if isinstance(result, LsqfitError):
            raise result
        return result


def _run_share(
    version: str,
    paths: list[str],
    reading: Reading,
    task: Callable[[Dataset, Problem, int], _T],
    number: int,
    problem: Problem,
) -> _T | LsqfitError:
    """Our own errors come back as values, since Dask would log them as failures."""
    if version != _VERSION:  # it joined after the check
        return _other_version("worker", _VERSION, version)
    try:
        with Dataset(paths, reading) as dataset:
            return task(dataset, problem, number)
    except LsqfitError as error:
        return error
