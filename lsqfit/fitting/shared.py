"""--share: parameters that all groups have in common.

Eliminate a group's own parameters from its Gram, and the Schur complement that is left is all that it says about the
shared ones. Add the other groups' complements to a group's Gram, and its ordinary solution is its part of the joint
one: the same estimates, covariance, SSE and degrees of freedom. So the work grows only as the number of groups.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from flint import fmpq, fmpq_mat, fmpz, fmpz_mat

from lsqfit.core.passes import Passes
from lsqfit.core.solution import Method, Solved
from lsqfit.design.forms import Formula, Linear
from lsqfit.design.problem import Problem
from lsqfit.errors import FitError, UsageError, listing, quoted
from lsqfit.expressions.calculus import step_parameters
from lsqfit.expressions.tree import parameter
from lsqfit.inference.delta import DeltaMethod
from lsqfit.linalg.arrays import Floats, Objects
from lsqfit.linalg.gram import Gram, Rounding
from lsqfit.linalg.precision import Precision, objects
from lsqfit.linalg.solve import solve
from lsqfit.results.base import Key

# Exact fractions would grow longer with each group, so they are rounded to this many bits before they are added.
_BITS = 512
_ROUNDING = 1e-70  # a bound on the relative error that this leaves in a column's length


def fit_pooled(passes: Passes, method: Method) -> Solved:
    """--share all: one ordinary fit to the rows of all groups, of which each group gets a copy."""
    pooled = method(passes.pooled())
    if () in pooled.failures:
        raise pooled.failures[()]
    (batch,) = pooled.batches
    _check_names(passes.problem, batch.model)
    dropped = {key: tally for key, tally in pooled.dropped.items() if key}
    keys = [key for key in dropped if key not in pooled.failures]
    copies = [batch._replace(keys=[key], weighting=passes.problem.weighting_of(key), notices={}) for key in keys]
    return pooled._replace(batches=copies, dropped=dropped, joint={"warnings": batch.notices.get(0, ())})


def fit_shared_linear(passes: Passes, method: Method) -> Solved:
    """Fit the groups separately for their Grams, and again with the other groups' complements added."""
    problem, model = passes.problem, passes.problem.linear
    _check_names(problem, model)
    problem = problem.unchecked()  # the checks are made later, on the joint fit
    separate = method(passes.for_problem(problem))
    if not separate.batches:
        raise next(iter(separate.failures.values()))
    complements = complements_of(problem, model, {each.keys[0]: each.gram for each in separate.batches if each.gram})
    joint = method(passes.for_problem(problem._replace(complements=complements)))
    return require_determined(joint, shared_names(problem, model))


def complements_of(problem: Problem, model: Linear, grams: Mapping[Key, Gram]) -> dict[Key, Gram]:
    """For each group, what the others say about the coefficients that are shared."""
    _check_names(problem, model)
    names, slots = shared_names(problem, model), dict(model.free)
    own, shared = [slot for name, slot in model.free if name not in names], [slots[name] for name in names]
    return schur_complements({key: PartitionedGram(gram, own, shared, model.fixed) for key, gram in grams.items()})


class PartitionedGram(NamedTuple):
    """A group's Gram, and where its parameters stand in it."""

    gram: Gram
    own: Sequence[int]
    shared: Sequence[int]
    fixed: Mapping[int, float] = {}


class _Complement(NamedTuple):
    """What one group says about the shared parameters."""

    products: Objects  # of their columns and y, as fractions
    spare_rows: int  # left over by its own parameters
    blur: Floats  # how far rounding may have moved each of those columns


def schur_complements(groups: Mapping[Key, PartitionedGram], *, of_residuals: bool = False) -> dict[Key, Gram]:
    """With `of_residuals`, y holds the residuals at the optimum, which stay as they are even at a bound."""
    complements = [_complement(columns, of_residuals=of_residuals) for columns in groups.values()]
    largest = np.max([each.products.diagonal() for each in complements], axis=0)
    scale = fmpz(1) << _BITS + max(0, *(int(each.q.bit_length() - each.p.bit_length()) for each in largest))
    parts = [np.frompyfunc(fmpq.round, 1, 1)(each.products * scale) for each in complements]
    total, rows = np.sum(parts, axis=0), sum(each.spare_rows for each in complements)
    blur = np.hypot.reduce([each.blur for each in complements])
    return {
        key: _placed(columns, total - part, scale, rows - own.spare_rows, blur)
        for (key, columns), own, part in zip(groups.items(), complements, parts, strict=True)
    }


def _complement(columns: PartitionedGram, *, of_residuals: bool) -> _Complement:
    own = list(columns.own)
    dependent = solve(columns.gram.restricted(own)).relations if own else {}
    own = [slot for place, slot in enumerate(own) if place not in dependent]
    gram, count = columns.gram.restricted([*own, *columns.shared], columns.fixed), len(own)
    whole = objects(fmpq_mat(gram.products) / gram.denominator)
    left = whole[count:, count:].copy()
    if own:
        overlap = fmpq_mat(whole[:count, count:].tolist())
        left -= objects(overlap.transpose() * fmpq_mat(whole[:count, :count].tolist()).solve(overlap))
    if of_residuals:
        left[-1, :] = left[:, -1] = fmpq(0)
        left[-1, -1] = whole[-1, -1]
    with Precision(64):
        lengths = gram.lengths().astype(float)
    blur = lengths * gram.rounding.relative + gram.rounding.inherited
    return _Complement(left, gram.rows - count, blur[count:])


def _placed(columns: PartitionedGram, products: Objects, denominator: fmpz, rows: int, blur: Floats) -> Gram:
    """As a Gram with the group's own columns."""
    size = columns.gram.width + 1
    slots = [*columns.shared, size - 1]
    placed, inherited = np.zeros((size, size), object), np.zeros(size)
    placed[np.ix_(slots, slots)], inherited[slots] = products, blur
    rounding = Rounding(np.full(size, _ROUNDING), inherited, _ROUNDING)
    return Gram.of(fmpz_mat(placed.tolist()), denominator, rows, 0.0, rounding)


def require_determined(solved: Solved, shared: Sequence[str]) -> Solved:
    """Otherwise each group would pick a value of its own for what is meant to be common."""
    batch = solved.batches[0]
    with Precision(batch.bits):
        is_determined = DeltaMethod.of(batch.parameters, list(map(parameter, shared))).is_determined
    if free := [name for name, is_known in zip(shared, is_determined, strict=True) if not is_known]:
        raise FitError(
            f"The data does not determine the shared {listing(free)}: the other parameters make up for any value. "
            "Share more of them, or hold one with --fix."
        )
    return solved


def check_shared(problem: Problem) -> None:
    model = problem.model
    if not problem.by:
        raise UsageError("--share needs groups. Give --by, or several columns to -y.")
    if not model.plan:  # or only the rows will tell what the coefficients are
        _check_names(problem, model)
    if problem.shares_all:
        return
    if problem.sigma_x:
        raise UsageError("With --sigma-x, groups share everything or nothing. Give --share all, or leave it out.")
    if model.kind == "spline":
        raise UsageError("A spline's coefficients belong to its knots, so they are shared together: give --share all.")
    if isinstance(model, Formula) and step_parameters(model.formula):
        raise UsageError("The place of a step cannot be fitted beside shared parameters. --fix it, or --share all.")


def _check_names(problem: Problem, model: Linear | Formula) -> None:
    for name in shared_names(problem, model):
        if name in problem.spec.fix:
            raise UsageError(f"--fix gives every group the same {quoted(name)} already. Leave it out of --share.")
        if name not in model.names:
            raise UsageError(f"--share: the model has no parameter {quoted(name)}. It has {listing(model.names)}.")


def shared_names(problem: Problem, model: Linear | Formula) -> list[str]:
    """In the order of the report. `slope` stands for a line's, and a term with a category for all its coefficients."""
    aliases = {"slope": model.names[-1:]} if model.degree == 1 else {}
    aliases |= model.terms if isinstance(model, Linear) else {}
    aliases |= {name: (name,) for name in model.names}
    given = [each for name in problem.spec.share if name != "all" for each in aliases.get(name, [name])]
    if problem.shares_all:
        given += [name for name in model.names if name not in problem.spec.fix]
    return list(dict.fromkeys([*(name for name in model.names if name in given), *given]))
