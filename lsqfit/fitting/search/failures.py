"""Tell a runaway from a minimum, and say why a fit failed."""

import numpy as np

from lsqfit.errors import FitError
from lsqfit.expressions.evaluate import evaluate
from lsqfit.expressions.tree import ONE, Node, call, in_order, negative, substituted
from lsqfit.expressions.write import write
from lsqfit.fitting.search.breaks import breaks
from lsqfit.fitting.search.descent import descend
from lsqfit.fitting.search.draws import Draws, has_data
from lsqfit.fitting.search.finish import Endpoint
from lsqfit.fitting.search.objective import Objective, normalise, squares
from lsqfit.numerics.arrays import Floats, Integers, Mask, spread_rows

_NO_EFFECT = 1e14  # in units of y's rounding: doubling some mix of the parameters leaves seven digits of the curve
_PROBE_ROWS = 2000
_FACTORS = np.array([2, 8, 1e3, 1e9, 1e27, 1e81])


class UndefinedRowsError(FitError):
    """The formula has no value in some rows, whatever its parameters are. The caller knows their lines."""

    def __init__(self, rows: Integers, complaint: str) -> None:
        super().__init__(complaint)
        self.rows = rows


def without_cancellation(formula: Node) -> Node:
    """1 - erf(u) keeps no digits in the tail, where erfc(u) keeps them all. So does 1 + erf(u), in the other tail."""
    changes = {}
    for node in in_order(formula):
        if node.op in ("+", "-") and ONE in node.args and (erf := node.args[node.args[0] is ONE]).op == "erf":
            tail = call("erfc", erf.args[0] if node.op == "-" else negative(erf.args[0]))
            changes[node] = negative(tail) if node.op == "-" and node.args[0] is erf else tail
    return substituted(formula, changes)


def runaway(objective: Objective, end: Endpoint) -> int | None:
    """A parameter that seems settled only because it has run so far that float64 no longer sees it.

    It can go on towards infinity, or towards a 0 where the formula is undefined, at no cost. On its way back the fit
    gets worse, which tells it from a parameter that never mattered.
    """
    shape, parameters = objective.shape, end.parameters
    sample = objective.take(spread_rows(objective.length, _PROBE_ROWS))
    held = np.isin(np.arange(len(parameters)), [place for _, place in breaks(shape)]) | (parameters == 0)
    jacobian = objective.condensed(parameters)[1]
    if held.all() or not np.isfinite(effects := jacobian[~held] * parameters[~held, None]).all():
        return None
    axes, sizes, _ = np.linalg.svd(effects, full_matrices=False)
    weak = axes[:, sizes**2 < _NO_EFFECT * objective.rounding()]
    if not weak.size or _is_always_deficient(sample, jacobian, held):
        return None
    # For each parameter, the powers to which the others must follow it.
    following = np.zeros((len(parameters), len(parameters)))
    following[np.ix_(~held, ~held)] = weak @ weak.T
    curve = sample._replace(y=sample.unweighted().values([shape.formula], parameters[None])[0, 0])
    allowed = 1e-8 * end.sse + 1e6 * curve.rounding()
    for place in np.argsort(-following.diagonal()):
        if following[place, place] < 0.01:
            break
        powers = following[place] / following[place, place]
        starts = parameters * np.concatenate([_FACTORS, 1 / _FACTORS])[:, None] ** powers
        found = descend(curve, starts, 20, held=held | (np.arange(len(parameters)) == place), tolerance=1e-3)
        is_free = (found.sse <= allowed) & (found.parameters[:, place] == starts[:, place])
        outward, inward = is_free.reshape(2, -1)
        costs_outward, costs_inward = (found.sse > allowed).reshape(2, -1).any(axis=1)
        if outward[:2].all() and costs_inward:
            return int(place)
        at_zero = np.where(np.arange(len(parameters)) == place, 0, parameters)
        if inward[:2].all() and costs_outward and not is_defined(sample, at_zero):
            return int(place)
    return None


def _is_always_deficient(objective: Objective, jacobian: Floats, held: Mask) -> bool:
    """Whether parameters cannot be told apart here, and no better anywhere else, as in a·b."""

    def rank(columns: Floats) -> int:
        normalise(columns)
        return int(np.linalg.matrix_rank(np.nan_to_num(columns), tol=1e-10).max())

    here = rank(jacobian[~held])
    return here < (~held).sum() and here >= rank(objective.linearised(_some_draws(objective))[1][:, ~held])


def is_defined(objective: Objective, parameters: Floats) -> bool:
    """Whether every part of the formula is finite, so that its value is more than a limit."""
    return bool(np.isfinite(objective.values(in_order(objective.shape.formula), parameters[None])).all())


def _some_draws(objective: Objective) -> Floats:
    rows = spread_rows(objective.length, 400)
    sample = objective.take(rows[np.argsort(objective.x[rows], kind="stable")])
    return Draws(sample, np.random.default_rng(0), 64, sample.roots, np.ones(1) / np.ptp(sample.x)).draw({})


def undefined(objective: Objective) -> FitError:
    """The error for a formula that had no finite SSE in any trial."""
    shape, draws = objective.shape, _some_draws(objective)
    is_bad = np.ones(objective.length, bool)
    for parameters in draws:
        rows = np.flatnonzero(is_bad)
        is_bad[rows] = ~np.isfinite(objective.take(rows).residuals(parameters))
    if not is_bad.any() or is_bad.all():
        return FitError(
            "The formula is undefined or overflows on this data for every set of parameters that was tried. "
            "Check it, give --start values, or shift a large x, as in (t - 1.7e9)."
        )
    row = {name: values[is_bad.argmax()] for name, values in objective.columns.items()}
    nodes = in_order(shape.formula)
    values = dict(zip(nodes, evaluate(nodes, row | dict(zip(shape.parameters, draws.T, strict=True))), strict=True))
    part = next(node for node in nodes if not np.isfinite(values[node]).any() or node is shape.formula)
    is_zero_by_zero = part.op == "/" and not any(np.any(values[side]) for side in part.args)
    where = ", ".join(f"{write(name)} = {value:g}" for name, value in row.items())
    advice = "Write sin(u)/u as sinc(u), or leave" if is_zero_by_zero and "sin(" in write(part) else "Leave"
    return UndefinedRowsError(
        np.flatnonzero(is_bad),
        f"{write(part)} is {'0/0' if is_zero_by_zero else 'undefined'} at {where}, whatever the parameters are. "
        f"{advice} such rows out with --where.",
    )


def not_converging(objective: Objective, parameters: Floats, drifting: int) -> FitError:
    shape = objective.shape
    drift = f"{shape.parameters[drifting].text} drifts (it reached {parameters[drifting]:.3g})"
    sample = objective.take(spread_rows(objective.length, _PROBE_ROWS))
    residuals, fitted = sample.residuals(parameters), sample.unweighted().values([shape.formula], parameters[None])
    about_mean = (sample.y - np.average(sample.y, weights=sample.roots**2)) * sample.roots
    if squares(residuals) > 1.01 * squares(about_mean) + 1e6 * sample.rounding():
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
    shape = objective.shape
    values = {**dict(zip(shape.parameters, parameters, strict=True)), **objective.columns}
    for node in in_order(shape.formula):
        if node.op in ("+", "-") and has_data(node) and any(side.op == "number" for side in node.args):
            fitted, difference, side = evaluate([shape.formula, node, node.args[0]], values)
            (nudged,) = evaluate([shape.formula], values | {node: difference + 2e-16 * side})
            shows = np.abs(nudged - fitted) > 1e-6 * np.abs(objective.y).max()
            if shows.any() and (np.abs(difference) > 1e-3 * np.abs(side)).any():
                return node
    return None
