"""Say what is wrong with a fit: rows in which it is undefined, a parameter that runs away, or a pole."""

from __future__ import annotations

from functools import partial

import numpy as np

from lsqfit.errors import FitError
from lsqfit.expressions.evaluate import evaluate
from lsqfit.expressions.tree import Node, in_order
from lsqfit.expressions.write import write
from lsqfit.linalg.arrays import Floats, Integers, Mask
from lsqfit.linalg.roots import bracketed_roots
from lsqfit.optimize.breakpoints import breakpoints
from lsqfit.optimize.problem import Objective, SeparableModel, has_data, normalise, squares
from lsqfit.optimize.starts import typical_parameters
from lsqfit.optimize.symmetry import merged_exchanges
from lsqfit.optimize.varpro import descend

_PROBE_ROWS = 2000
_NO_EFFECT = 1e-7  # of y, when some mix of the parameters doubles
_FACTORS = np.array([2, 8, 1e3, 1e9, 1e27, 1e81])


class UndefinedError(FitError):
    """No trial had a finite SSE. Whoever knows the rows' lines may find a better cause, with `undefined_rows`."""


def undefined() -> UndefinedError:
    return UndefinedError(
        "The formula is undefined or overflows on this data for every set of parameters that was tried. "
        "Check it, give --start values, or shift a large x, as in (t - 1.7e9)."
    )


def least_undefined(objective: Objective) -> Floats:
    """Of some typical parameters, those at which the formula has a value in the most rows."""
    typical = typical_parameters(objective)
    counts = np.array([np.count_nonzero(np.isfinite(objective.residuals(each))) for each in typical])
    return np.asarray(typical[counts == counts.max()])


def undefined_rows(objective: Objective, parameters: Floats) -> tuple[Mask, str] | None:
    """The rows that have no value at any of these sets of parameters, and why. None if that is no row, or all."""
    model, is_bad = objective.model, np.ones(objective.length, bool)
    for each in parameters:
        rows = np.flatnonzero(is_bad)
        is_bad[rows] = ~np.isfinite(objective.take(rows).residuals(each))
        if not is_bad.any():
            return None
    if is_bad.all():
        return None
    row, nodes = {name: values[is_bad.argmax()] for name, values in objective.columns.items()}, in_order(model.formula)
    values = dict(zip(nodes, evaluate(nodes, row | model.named(parameters)), strict=True))
    part = next(node for node in nodes if not np.isfinite(values[node]).any() or node is model.formula)
    is_zero_by_zero = part.op == "/" and not any(np.any(values[side]) for side in part.args)
    where = ", ".join(f"{write(name)} = {value:g}" for name, value in row.items())
    advice = "Write sin(u)/u as sinc(u), or leave" if is_zero_by_zero and "sin(" in write(part) else "Leave"
    return is_bad, (
        f"{write(part)} is {'0/0' if is_zero_by_zero else 'undefined'} at {where}, for any parameters that suit the "
        f"other rows. {advice} such rows out with --where."
    )


def not_converging(objective: Objective, parameters: Floats, drifting: int) -> FitError:
    model = objective.model
    drift = f"{model.parameters[drifting].text} drifts (it reached {parameters[drifting]:.3g})"
    sample = objective.thinned(_PROBE_ROWS)
    residuals, fitted = sample.residuals(parameters), sample.fitted(parameters[None])
    if squares(residuals) > 1.01 * squares(sample.scatter()) + 1e6 * sample.rounding():
        return FitError(
            f"The model cannot reach the data: as {drift}, its values stay between {fitted.min():.3g} and "
            f"{fitted.max():.3g}, while the data runs from {sample.y.min():.3g} to {sample.y.max():.3g}. "
            "Check the formula's constants, signs and units, and any --bounds or --fix."
        )
    if part := _cancelling(sample, parameters):
        return FitError(
            f"The fit does not converge, because {write(part)} cancels: its two sides agree in nearly all their "
            "digits. Write it in another form, such as one with erfc, erfcx, expm1 or log1p."
        )
    return FitError(
        f"The fit does not converge: it goes on improving as {drift}, so the data does not pin this model down. "
        "Try a simpler model, or hold a parameter with --fix or --bounds."
    )


def _cancelling(objective: Objective, parameters: Floats) -> Node | None:
    """A difference from a constant whose rounding shows in the fitted values, though most rows keep their digits."""
    model = objective.model
    values = {**model.named(parameters), **objective.columns}
    for node in in_order(model.formula):
        if node.op in ("+", "-") and has_data(node) and any(side.op == "number" for side in node.args):
            fitted, difference, side = evaluate([model.formula, node, node.args[0]], values)
            (nudged,) = evaluate([model.formula], values | {node: difference + 2e-16 * side})
            shows = np.abs(nudged - fitted) > 1e-6 * np.abs(objective.y).max()
            cancels = np.abs(difference) < 1e-3 * np.abs(side)
            if (shows & cancels).any() and not cancels.all():
                return node
    return None


def runaway(objective: Objective, parameters: Floats, sse: float) -> int | None:
    """The place of a parameter that seems converged only because it has run so far that float64 no longer sees it."""
    model = objective.model
    is_break = np.isin(np.arange(len(parameters)), [place for _, place in breakpoints(model)])
    held = is_break | model.at_bounds(parameters) | (parameters == 0)
    in_memory = objective.in_memory()
    jacobian = in_memory.condensed(parameters)[1][~held]
    if held.all() or not np.isfinite(effects := jacobian * parameters[~held, None]).all():
        return None
    axes, sizes, _ = np.linalg.svd(effects, full_matrices=False)
    idle = axes[:, sizes < _NO_EFFECT * np.sqrt(in_memory.size()) + 1e-12 * sizes[0]]
    if not idle.size:
        return None
    sample, rank = objective.thinned(_PROBE_ROWS), _rank(jacobian)
    is_deficient = rank < len(jacobian)
    if is_deficient and rank >= _rank(sample.linearised(typical_parameters(sample))[1][:, ~held]):
        return None  # as in a·b, the parameters cannot be told apart anywhere
    # Row i holds the powers to which the others must follow parameter i for the curve to stay.
    powers = np.zeros((len(parameters), len(parameters)))
    powers[np.ix_(~held, ~held)] = idle @ idle.T
    suspects = [int(place) for place in np.argsort(-powers.diagonal()) if powers[place, place] > 0.01]
    curve = sample._replace(y=sample.fitted(parameters[None])[0])
    for place in suspects:
        if _is_free_one_way(curve, parameters, sse, place, powers[place] / powers[place, place], held):
            return place
    # On noisy data, parameters do not become dependent by chance.
    has_excuse = held.any() or sse < 1e6 * objective.rounding() or merged_exchanges(model, parameters)
    return suspects[0] if is_deficient and not has_excuse else None


def _is_free_one_way(curve: Objective, parameters: Floats, sse: float, place: int, powers: Floats, held: Mask) -> bool:
    """Whether a parameter can go on at no cost, to infinity or to a 0 where the formula is undefined, but not back."""
    is_probed = np.arange(len(powers)) == place
    starts = parameters * np.concatenate([_FACTORS, 1 / _FACTORS])[:, None] ** powers
    found = descend(curve, starts, 20, held=held | is_probed, tolerance=1e-3)
    costs = found.sse > 1e-8 * sse + 1e6 * curve.rounding()
    is_free = ~costs & (found.parameters[:, place] == starts[:, place])  # a bound may have stopped it
    growing, shrinking = slice(len(_FACTORS)), slice(len(_FACTORS), None)
    if is_free[growing][:2].all() and costs[shrinking].any():
        return True
    at_zero = np.where(is_probed, 0, parameters)
    return bool(is_free[shrinking][:2].all() and costs[growing].any()) and not curve.is_defined(at_zero)


def _rank(jacobians: Floats) -> int:
    """The highest, if there are many."""
    normalise(columns := jacobians.copy())
    return int(np.linalg.matrix_rank(np.nan_to_num(columns), tol=1e-10).max())


def pole(objective: Objective, parameters: Floats) -> float | None:
    """The x at which a denominator passes through zero within the data, unless the formula stays finite there."""
    (name, x), *others = objective.thinned(_PROBE_ROWS).columns.items()
    grid, named = np.union1d(x, np.linspace(x.min(), x.max(), 499)), objective.model.named(parameters)

    def values(node: Node, at: Floats, _which: Integers | None = None) -> Floats:
        return np.broadcast_to(evaluate([node], {**named, name: at})[0], at.shape)

    for divisor in [] if others else _divisors(objective.model):
        crossings = np.flatnonzero(np.abs(np.diff(np.sign(values(divisor, grid)))) == 2)
        if len(crossings):
            roots = bracketed_roots(partial(values, divisor), grid[crossings], grid[crossings + 1])
            beside = values(objective.model.formula, roots + 1e-9 * (grid[-1] - grid[0]))
            if (is_pole := np.abs(beside) > 100 * np.abs(objective.y).max()).any():
                return float(roots[is_pole][0])
    return None


def may_have_a_pole(objective: Objective, parameters: Floats) -> Mask:
    """For each of many groups, whether a denominator changes its sign."""
    values = objective.values(_divisors(objective.model), parameters)
    return np.asarray(np.any((values.min(axis=2) < 0) & (values.max(axis=2) > 0), axis=1))


def _divisors(model: SeparableModel) -> list[Node]:
    """The factors of the denominators. The square of one keeps its sign, and so would hide its zero."""
    nodes, found = in_order(model.formula), []
    waiting = [node.args[1] for node in nodes if node.op == "/"]
    waiting += [node.args[0] for node in nodes if node.op == "^" and node.args[1].op != "number"]
    while waiting:
        node = waiting.pop()
        if node.op in ("*", "^", "neg", "abs"):
            waiting += node.args[: 2 if node.op == "*" else 1]
        elif has_data(node):
            found.append(node)
    return list(dict.fromkeys(found))
