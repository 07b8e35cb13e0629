"""Shared coefficients of a linear model: fit the groups apart, and again with what each borrows from the others."""

from collections.abc import Callable

from lsqfit.data.groups import group_label
from lsqfit.errors import DataError, quoted
from lsqfit.fitting.forms import Linear
from lsqfit.fitting.passes import Passes
from lsqfit.fitting.problem import Problem
from lsqfit.fitting.sharing.borrowing import Columns, borrowed_grams, require_determined
from lsqfit.fitting.sharing.names import check_names, shared_names
from lsqfit.fitting.solved import Batch, Solved


def fit_shared_linear(passes: Passes, method: Callable[[Passes], Solved]) -> Solved:
    problem, apart = passes.problem, method(passes)
    if not apart.batches:
        raise next(iter(apart.failures.values()))
    widest = max((batch.model for batch in apart.batches), key=lambda model: len(model.names))
    check_names(problem, widest)
    shared = shared_names(problem, widest)
    borrowed = borrowed_grams({batch.keys[0]: _columns(problem, batch, shared) for batch in apart.batches})
    return require_determined(method(passes.for_problem(problem._replace(borrowed=borrowed))), shared)


def _columns(problem: Problem, batch: Batch, shared: list[str]) -> Columns:
    model = batch.model
    assert isinstance(model, Linear)
    slots = dict(model.free)
    has_other_reference = any(notice.code == "other-reference" for notice in batch.notices.get(0, ()))
    if has_other_reference or not slots.keys() >= set(shared):
        raise DataError(
            f"{group_label(problem.by, batch.keys[0])} lacks a level that other groups have, so its coefficients mean "
            f"something else. Leave it out with --where, or make {quoted(problem.by[0])} a category in --basis."
        )
    own = [slot for name, slot in model.free if name not in shared]
    return Columns(batch.evidence.gram, own, [slots[name] for name in shared], model.fixed)
