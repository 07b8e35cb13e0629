"""Have a Dask cluster do a pass: one task for each file or Parquet row group, by the code that runs here."""

import copyreg
import os
from typing import Any, TypeVar

from flint import arb, arb_mat, fmpz_mat

from lsqfit.analysis.problem import Problem
from lsqfit.analysis.rows import Additive, Reducer, Rows, Totals, added
from lsqfit.data.dataset import Dataset
from lsqfit.errors import DataError, LsqfitError, UsageError
from lsqfit.numerics.wide import Precision
from lsqfit.options import Reading

_CONNECT_SECONDS = 5
_WORKER_SECONDS = 30
_A = TypeVar("_A", bound=Additive)


def _exact_arb(mantissa: int, exponent: int) -> arb:
    with Precision(max(64, mantissa.bit_length())):
        return arb((mantissa, exponent))


def _fmpz_mat(*shape_and_entries: Any) -> fmpz_mat:
    return fmpz_mat(*shape_and_entries)


def _arb_mat(*shape_and_entries: Any) -> arb_mat:
    return arb_mat(*shape_and_entries)


# Dask pickles its tasks and their results, and flint's types do not pickle by themselves.
copyreg.pickle(arb, lambda value: (_exact_arb, tuple(map(int, value.mid().man_exp()))))
copyreg.pickle(fmpz_mat, lambda matrix: (_fmpz_mat, (matrix.nrows(), matrix.ncols(), matrix.entries())))
copyreg.pickle(arb_mat, lambda matrix: (_arb_mat, (matrix.nrows(), matrix.ncols(), matrix.entries())))


def fold_on_cluster(dataset: Dataset, problem: Problem, reducer: Reducer[_A]) -> Totals[_A]:
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise UsageError("--scheduler needs Dask: install lsqfit with its `cluster` extra.") from None
    if not dataset.sources or not all(source.is_file for source in dataset.sources):
        raise UsageError("--scheduler needs files that the workers can open, not a pipe or data in memory.")
    if dataset.is_numbered(problem.request):
        raise UsageError("--scheduler cannot fit against the row number. Give an x column.")
    paths, address = [os.path.abspath(source.path) for source in dataset.sources], dataset.reading.scheduler
    reading = dataset.reading._replace(scheduler=None, progress=None, jobs=1)
    shares = [
        (number, group)
        for number, source in enumerate(dataset.sources)
        for group in (getattr(dataset.table(number), "row_groups", [None]) if source.is_parquet else [None])
    ]
    try:
        with Client(address, timeout=_CONNECT_SECONDS, set_as_default=False) as client:
            client.wait_for_workers(1, timeout=_WORKER_SECONDS)
            futures = [
                client.submit(_fold_share, paths, reading, problem, reducer, share, pure=False) for share in shares
            ]
            results: list[Totals[_A]] = []
            for future in futures:
                if dataset.reading.progress:
                    dataset.reading.progress("Reading on the cluster", len(results) / len(futures))
                if isinstance(result := future.result(), LsqfitError):
                    raise result
                results.append(result)
    except (OSError, ValueError, KilledWorker) as error:
        raise DataError(
            f"The Dask scheduler at {address} cannot be used ({str(error).strip() or 'no answer'}). "
            "Check the address, and that its workers run this version of lsqfit."
        ) from None
    return added(entry for totals, _ in results for entry in totals.items()), [
        each for _, notices in results for each in notices
    ]


def _fold_share(
    paths: list[str], reading: Reading, problem: Problem, reducer: Reducer[_A], share: tuple[int, int | None]
) -> Totals[_A] | LsqfitError:
    """Our own errors come back as values, since Dask would log them as failures."""
    number, row_group = share
    try:
        with Dataset(paths, reading) as dataset:
            if row_group is not None:
                dataset.table(number).row_groups = [row_group]  # type: ignore[attr-defined]
            return Rows(dataset, problem).fold_here(reducer, only=number)
    except LsqfitError as error:
        return error
