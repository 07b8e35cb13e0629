"""Least squares on a stack of groups: QR in float64 for all at once, with a bound on what rounding has cost each."""

from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import accumulate, chain
from operator import itemgetter
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from flint import arb_mat

from lsqfit.core.linearisation import StackedLinearisation
from lsqfit.core.observations import Observations
from lsqfit.core.solution import Batch, ConditionNumbers, Estimates, FittedCurve, Parameters, Suspects
from lsqfit.core.statistics import Sums, variance_inflation
from lsqfit.design.forms import Linear
from lsqfit.design.problem import Problem
from lsqfit.expressions.evaluate import evaluate
from lsqfit.expressions.tree import Node, column
from lsqfit.inference.screening import screened_stack
from lsqfit.linalg.arrays import EPSILON, Floats, Integers, Mask
from lsqfit.linalg.bases import Frame, chebyshev_in_powers
from lsqfit.linalg.batched import BatchedQR, inverse_of_triangle
from lsqfit.linalg.conditioning import ILL_CONDITIONED
from lsqfit.linalg.precision import Precision
from lsqfit.model.curves import Curve, LinearCurve
from lsqfit.model.equation import (
    ALL_DIGITS,
    digits_needed,
    equation_tolerance,
    floats_suffice,
    linear_equation,
    linear_equations,
)
from lsqfit.read.spill import SpillFile
from lsqfit.read.table import Block
from lsqfit.results.base import Key

_CURVE_BITS = 512  # for a group's curve, whose change of basis may cancel many digits
_ACCURACY = 1e-9  # the relative error that rounding may leave in a figure of a group that stays in the batch
_BY_GROUP = (
    *("keys", "parameters", "rank", "sums", "likelihood", "conditioning", "equations", "errors"),
    *("check_figures", "in_y_units", "figures"),
)


class StackedRows(NamedTuple):
    numbers: Mapping[str, Floats]
    y: Floats
    sqrt_weights: Floats
    chosen: Integers  # which of the stack's observations they are

    def values_of(self, nodes: Sequence[Node], others: Mapping[Node, Floats] = {}) -> list[Floats]:
        known = {column(name): values for name, values in self.numbers.items()} | dict(others)
        return [np.broadcast_to(each, self.y.shape) for each in evaluate(nodes, known)]

    def sums(self, sse: Floats) -> Sums:
        weighted, weight = self.y * self.sqrt_weights, np.vecdot(self.sqrt_weights, self.sqrt_weights)
        mean = np.vecdot(weighted, self.sqrt_weights) / weight
        weighted -= mean[:, None] * self.sqrt_weights
        about_mean = np.vecdot(weighted, weighted)
        return Sums(sse, about_mean, about_mean + weight * mean**2)


class Stack(NamedTuple):
    """A group for each row of the arrays, shortest first. A short one is padded with its last row, at weight 0."""

    keys: Sequence[Key]
    sizes: Integers
    observations: Observations  # of these groups and others
    order: Integers  # which of those each group has, from its entry in `starts` on
    starts: Integers
    spill: SpillFile  # for what the checks will need

    def arrays(self, names: Sequence[str]) -> StackedRows:
        block, y, sqrt_weights = self.observations
        steps = np.arange(self.sizes[-1])
        rows = self.order.take(self.starts[:, None] + np.minimum(steps, self.sizes[:, None] - 1))
        weights = (steps < self.sizes[:, None]) * (1.0 if sqrt_weights is None else sqrt_weights.take(rows))
        return StackedRows({name: block.numbers[name].take(rows) for name in names}, y.take(rows), weights, rows)

    def padded(self, values: Floats) -> Floats:
        """With the value at each group's last row in its padding too."""
        if self.sizes[0] == self.sizes[-1]:
            return values
        last = values[np.arange(len(values)), self.sizes - 1]
        return np.where(np.arange(self.sizes[-1]) < self.sizes[:, None], values, last[:, None])


class FoundCurves(NamedTuple):
    """The fitted curves of a stack, for all its groups. Parameters stand in the order of the QR's columns."""

    names: Sequence[str]
    values: Floats
    sse: Floats
    fitted: Floats  # at each row
    change: Floats | None  # from the QR's columns to the parameters' own, if the two differ; upper triangular
    is_chebyshev: bool  # whether the QR's columns are
    has_constant: bool  # whether the first column is one
    is_accurate: Mask  # whether float64 has sufficed for the estimates and the equation
    # These two are called only for groups that stay in the batch.
    equations: Callable[[Integers], Sequence[str]]
    curve: Callable[[int], tuple[Curve, Node]]  # with its equation. It must hold no rows.


class StackFit(NamedTuple):
    """What a solver makes of a stack."""

    problem: Problem  # as it was solved
    rows: StackedRows  # on the scale that was fitted
    qr: BatchedQR
    found: FoundCurves
    # Adds what else the solver knows to the batch, given the places of the groups that stay in that.
    completed: Callable[[Batch, Integers], Batch] = lambda batch, _: batch

    def only(self, is_accurate: Mask) -> "StackFit":
        """The other groups are left for the ordinary method."""
        return self._replace(found=self.found._replace(is_accurate=self.found.is_accurate & is_accurate))


StackSolver: TypeAlias = Callable[[Problem, Stack, StackedRows], StackFit | None]


def solve_linear_stack(problem: Problem, stack: Stack, rows: StackedRows) -> StackFit:
    model = problem.linear
    names, slots = zip(*sorted(model.free, key=lambda pair: pair[1]), strict=True)
    terms = rows.values_of(model.design.terms)
    ranges = np.array([(each.min(axis=1), each.max(axis=1)) for each in terms]).transpose(2, 0, 1)
    reaches = np.abs(ranges).max(axis=2)
    # Offsets are taken out, and so cost no digits. The rounding of the cells counts if the method would avoid it.
    is_shifted, is_chebyshev = slots[0] == 0 and not problem.request.exact, model.is_polynomial and slots[0] == 0
    growth, origin = np.ones(len(ranges)), rows.y[:, :1] * is_shifted
    if is_chebyshev:
        centre, half = ranges[:, 0].mean(axis=1), np.ptp(ranges[:, 0], axis=1) / 2
        u = (terms[0] - centre[:, None]) / half[:, None]
        columns = _chebyshev(rows.sqrt_weights.copy(), lambda values: u * values, len(slots))
        change = _chebyshev_change(centre, half, len(slots))
        growth *= len(slots) ** 2 * (1 if is_shifted else reaches[:, 0] / half)  # on the way from x to the columns
    else:
        nodes, change, columns = model.design.columns(), np.tile(np.eye(len(slots)), (len(ranges), 1, 1)), []
        for place, each in enumerate(rows.values_of([nodes[slot] for slot in slots])):
            if is_shifted and place:
                change[:, 0, place] = -each[:, 0]
                each = each + change[:, 0, place, None]
            columns.append(each * rows.sqrt_weights)
    qr = BatchedQR.of(columns, (rows.y - origin) * rows.sqrt_weights)
    blur, sd = qr.error_bound(growth), np.sqrt(qr.sse / (stack.sizes - len(slots)))
    qr.estimates[:, :1] += origin

    # Carry the estimates to the user's columns, and with them the bound on their rounding error.
    values = np.vecdot(change, qr.estimates[:, None])
    errors = np.linalg.norm(change @ qr.inverse, axis=2) * blur[:, None]
    errors += len(slots) * EPSILON * np.vecdot(np.abs(change), np.abs(qr.estimates)[:, None])
    is_accurate = (blur < _ACCURACY * np.sqrt(qr.sse)) & (errors < 10 * _ACCURACY * np.abs(values)).all(axis=1)

    # An equation whose terms cancel beyond float64 needs the wide solver's other forms.
    if model.design.degree is not None:
        reaches = reaches ** np.arange(1, model.design.width)
    sizes = np.abs(values) * np.column_stack([np.ones(len(values)), reaches])[:, slots]
    tolerance = equation_tolerance(sd, rows.sqrt_weights.max(axis=1), np.abs(rows.y).max(axis=1))
    digits = digits_needed(sizes, tolerance[:, None] / 2 / model.design.width)
    is_plain = floats_suffice(sizes.sum(axis=1), tolerance) & (digits < ALL_DIGITS).all(axis=1)
    found = FoundCurves(
        names,
        values,
        qr.sse,
        rows.y - qr.residuals / rows.sqrt_weights,
        change,
        is_chebyshev,
        slots[0] == 0,
        is_accurate & is_plain,
        lambda kept: linear_equations(model.design, slots, values[kept], digits[kept]),
        partial(_curve, model, slots, ranges, qr.estimates, qr.inverse, tolerance, None if is_chebyshev else change),
    )
    return StackFit(problem, rows, qr, found)


def _chebyshev(first: Floats, times_u: Callable[[Floats], Floats], count: int) -> list[Floats]:
    """`first` times T₀(u), T₁(u) and so on. Unlike those in linalg/bases.py, this serves a frame for each group."""
    found = [first, times_u(first)]
    while len(found) < count:
        found.append(2 * times_u(found[-1]) - found[-2])
    return found


def _chebyshev_change(centre: Floats, half: Floats, count: int) -> Floats:
    """For each group, column j holds Tⱼ((x - centre)/half) as a sum of the powers of x."""

    def times_u(powers: Floats) -> Floats:
        return np.asarray((np.roll(powers, 1, axis=1) - centre[:, None] * powers) / half[:, None])

    return np.stack(_chebyshev(np.tile(np.eye(count)[0], (len(half), 1)), times_u, count), axis=2)


def _curve(
    model: Linear,
    slots: Sequence[int],
    ranges: Floats,
    estimates: Floats,
    inverse: Floats,
    tolerance: Floats,
    shifts: Floats | None,
    group: int,
) -> tuple[LinearCurve, Node]:
    """One group's solution, carried back to the user's columns in wide arithmetic.

    `shifts` is the change from the QR's columns, unless those are Chebyshev polynomials.
    """
    own = [(low, high) for low, high in ranges[group].tolist()]
    with Precision(_CURVE_BITS):
        change = arb_mat([[int(slot == row) for slot in slots] for row in range(model.design.width)])
        if shifts is not None:
            change *= arb_mat(shifts[group].tolist())
        else:
            (low, high), *_ = own
            change *= arb_mat(chebyshev_in_powers(Frame((low + high) / 2, (high - low) / 2), len(slots) - 1))
        factor = change * arb_mat(inverse[group].tolist())
        coefficients = (change * arb_mat(estimates[group, :, None].tolist())).entries()
        curve = LinearCurve(model.design, own, coefficients, factor * factor.transpose(), [], len(slots), _CURVE_BITS)
    return curve, linear_equation(curve, float(tolerance[group]))


def batch_of_stack(stack: Stack, fit: StackFit) -> Batch | None:
    """Of the groups that float64 has solved accurately, and that need no warning about their columns."""
    problem, rows, qr, found, completed = fit
    scaled = _scaled_columns(qr, found)
    bound = np.linalg.norm(scaled, axis=(1, 2)) * np.linalg.norm(inverse_of_triangle(scaled), axis=(1, 2))
    is_sound = qr.is_in_range() & (bound < ILL_CONDITIONED) & (stack.sizes > len(found.names))
    kept = np.flatnonzero(found.is_accurate & is_sound)
    if not len(kept):
        return None
    names = tuple(name for name in problem.model.names if name in found.names)
    reported = [found.names.index(name) for name in names]
    upper = (qr.inverse if found.change is None else found.change @ qr.inverse)[kept]
    factor = upper[:, reported]
    solution = Estimates(
        Parameters(names, found.values[kept][:, reported], factor @ factor.mT, lambda: factor),
        Sums._make(each[kept] for each in rows.sums(found.sse)),
        stack.sizes[kept],
        _log_weights(rows)[kept] if problem.weighting else np.zeros(len(kept)),
        ConditionNumbers(
            partial(_condition_numbers, upper),
            partial(_condition_numbers, scaled[kept]),
            _inflation(upper, has_constant=found.has_constant)[:, reported],
        ),
        notices={},
        bits=64,  # it has no wide numbers
    )
    ranges = {name: (rows.numbers[name].min(axis=1), rows.numbers[name].max(axis=1)) for name in problem.inputs}
    keys, curves = [stack.keys[group] for group in kept.tolist()], partial(_fitted_curve, found.curve, ranges, kept)
    batch = completed(Batch.of(problem, keys, problem.model, solution, curves, found.equations(kept)), kept)
    if problem.spec.errors == "classical":
        return batch
    linearised = _linearised(stack, rows, qr, found.fitted).of_groups(kept)
    figures, is_suspect = screened_stack(problem, batch, linearised)
    if len(places := np.flatnonzero(is_suspect)):
        spilled = linearised.of_groups(places).mapped(stack.spill.put)
        suspects = Suspects(int(spilled.sizes[-1]), places, partial(spilled.mapped, itemgetter(slice(None))))
        batch = batch._replace(suspects=[suspects])
    return batch._replace(check_figures=figures)


def _linearised(stack: Stack, rows: StackedRows, qr: BatchedQR, fitted: Floats) -> StackedLinearisation:
    block, sqrt_weights = stack.observations.block, stack.padded(rows.sqrt_weights)
    times = {name: values.take(rows.chosen) for name, values in block.optional.items()}
    block = Block(block.places.take(rows.chosen), rows.numbers, optional=times)
    return StackedLinearisation(stack.sizes, block, rows.y, stack.padded(fitted), sqrt_weights, np.stack(qr.basis, 1))


def joined(batches: Sequence[Batch]) -> Batch:
    """Those of several stacks as one, since each later step takes a fixed time for each batch."""
    starts, curves = [0, *accumulate(len(each.keys) for each in batches[:-1])], [each.curves for each in batches]

    def curve(place: int) -> FittedCurve:
        stack = bisect_right(starts, place) - 1
        return curves[stack](place - starts[stack])

    by_group = {name: _concatenated([getattr(each, name) for each in batches]) for name in _BY_GROUP}
    placed = list(zip(starts, batches, strict=True))
    return batches[0]._replace(
        **by_group,
        textbook=by_group["errors"],
        curves=curve,
        notices={start + place: found for start, each in placed for place, found in each.notices.items()},
        suspects=[own._replace(places=start + own.places) for start, each in placed for own in each.suspects],
    )


def _concatenated(parts: Sequence[Any]) -> Any:
    """Arrays, lists, functions that give arrays, or records of those. Anything else is the same in all parts."""
    first = parts[0]
    if isinstance(first, np.ndarray | list):
        return list(chain(*parts)) if isinstance(first, list) else np.concatenate(parts)
    if isinstance(first, dict):
        return {name: _concatenated([each[name] for each in parts]) for name in first}
    if callable(first):
        return partial(_called_and_concatenated, parts)
    return first._make(map(_concatenated, zip(*parts, strict=True))) if hasattr(first, "_make") else first


def _called_and_concatenated(parts: Sequence[Callable[[], Floats]]) -> Floats:
    return np.concatenate([part() for part in parts])


def _fitted_curve(
    curve_of: Callable[[int], tuple[Curve, Node]],
    ranges: Mapping[str, tuple[Floats, Floats]],
    kept: Integers,
    place: int,
) -> FittedCurve:
    group = int(kept[place])
    inputs = {name: (float(low[group]), float(high[group])) for name, (low, high) in ranges.items()}
    return FittedCurve(*curve_of(group), inputs)


def _log_weights(rows: StackedRows) -> Floats:
    logs = np.log(rows.sqrt_weights, where=rows.sqrt_weights > 0, out=np.zeros_like(rows.sqrt_weights))
    return np.asarray(2 * logs.sum(axis=1))


def _scaled_columns(qr: BatchedQR, found: FoundCurves) -> Floats:
    """A triangle whose condition number is the scaled one."""
    if found.is_chebyshev:
        return qr.triangle
    first = int(found.has_constant and len(found.names) > 1)
    centred = qr.triangle[:, first:, first:]
    return np.asarray(centred / np.linalg.norm(centred, axis=1, keepdims=True))


def _condition_numbers(upper: Floats) -> Floats:
    """Through the inverse: an SVD would lose the smallest singular value of columns in mixed units."""
    return np.asarray(
        np.linalg.norm(upper, 2, axis=(1, 2)) * np.linalg.norm(inverse_of_triangle(upper), 2, axis=(1, 2))
    )


def _inflation(upper: Floats, *, has_constant: bool) -> Floats:
    columns = inverse_of_triangle(upper)
    if has_constant:  # centring the other columns here spares their sums of squares a cancellation
        columns[:, 0, 1:] = 0
    return variance_inflation(columns.mT @ columns, upper @ upper.mT, 0 if has_constant else None)
