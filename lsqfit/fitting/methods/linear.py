"""Solve a linear model from the summary of its rows."""

from collections.abc import Mapping, Sequence

import numpy as np
from flint import arb, arb_mat

from lsqfit.errors import DataError, quoted
from lsqfit.expressions.tree import call, column, constant, parameter, times
from lsqfit.expressions.write import write
from lsqfit.fitting import diagnosis
from lsqfit.fitting.forms import Linear
from lsqfit.fitting.passes import Observations, Rows
from lsqfit.fitting.solved import Solved, equation_tolerance, predictor_for
from lsqfit.fitting.statistics import Estimates, Likelihood, Sums
from lsqfit.fitting.summary import Signs, Summary
from lsqfit.models.curves import LinearCurve
from lsqfit.models.equation import linear_equation, log_equation
from lsqfit.numerics import spectrum
from lsqfit.numerics.bases import Frame
from lsqfit.numerics.exact import Exact, exact_gram, ratio
from lsqfit.numerics.gram import Gram
from lsqfit.numerics.reduce import float_gram
from lsqfit.numerics.solve import LeastSquares, solve
from lsqfit.numerics.wide import Precision
from lsqfit.results.base import Key


def restricted(gram: Gram, model: Linear) -> Gram:
    """The Gram of the model's free columns, and of what its fixed ones leave of y."""
    return gram.restricted(
        [slot for _, slot in model.free], {slot: ratio(repr(value)) for slot, value in model.fixed.items()}
    )


def solve_linear(rows: Rows, model: Linear, summary: Summary) -> Solved:
    problem, gram = rows.problem, summary.gram
    sign = _log_sign(rows, summary.signs) if summary.signs else 0
    solution = solve(restricted(gram, model))
    names, slots = zip(*model.free, strict=True)
    dof, intercept = gram.rows - solution.rank, slots.index(0) if 0 in slots else None
    ranges = [summary.ranges[term] for term in model.design.terms]
    largest_y = max(map(abs, summary.ranges[problem.y.node]))
    with Precision(solution.bits):
        sums = Sums.of(gram, gram.width, solution.sse)
        sd = sums.residual_sd(dof)
        curve = _curve(model, solution, ranges)
        estimates = Estimates.of(names, solution.estimates, solution)
        if sign:
            # The noise in y's units is not known yet, and may all lie on the smallest y.
            smallest = min(map(abs, summary.ranges[problem.y.node])) / largest_y
            heaviest = summary.heaviest * (largest_y if problem.spec.sigma else 1)
            equation = log_equation(curve, sign, equation_tolerance(None if sd is None else sd * smallest, heaviest, 1))
            a = times(constant(sign), call("exp", parameter("a")))
            estimates = estimates.transformed(names, [a if name == "a" else parameter(name) for name in names])
        else:
            equation = linear_equation(curve, equation_tolerance(sd, summary.heaviest, largest_y))
        if solution.relations:
            scaled, notices = None, [diagnosis.dependent_columns(_column_names(model), solution, intercept, gram.rows)]
        else:
            # Successive powers span the same curves as Chebyshev polynomials do.
            is_polynomial = (
                model.design.degree is not None and len(slots) > 2 and slots == tuple(range(slots[0], slots[-1] + 1))
            )
            conditioning = _conditioning(solution, ranges[0] if is_polynomial else None, intercept)
            scaled, notices = (
                conditioning.number,
                diagnosis.ill_conditioned(names, conditioning, is_polynomial=is_polynomial),
            )
        jacobian = -summary.signs.log_sum if summary.signs else 0.0
        return Solved(
            model,
            solution,
            estimates.with_fixed(model.names, problem.spec.fix),
            sums,
            Likelihood.of(
                solution.sse, gram, solution.rank, absolute=problem.has_absolute_errors, log_jacobian=jacobian
            ),
            scaled,
            predictor_for(
                problem, curve, equation, [summary.ranges[column(name)] for name in problem.inputs], sd, dof, sign
            ),
            notices,
        )


def _column_names(model: Linear) -> list[str]:
    """A formula's coefficients are not named after their columns."""
    if model.text is None:
        return [name for name, _ in model.free]
    columns = model.design.columns()
    return [f"({write(columns[slot])})" if columns[slot].op in "+-" else write(columns[slot]) for _, slot in model.free]


def _conditioning(
    solution: LeastSquares, x_range: tuple[float, float] | None, intercept: int | None
) -> spectrum.ScaledCondition:
    if x_range is None:
        return spectrum.unit_conditioning(solution.products, solution.inverse, intercept)
    low, high = x_range
    return spectrum.chebyshev_conditioning(
        solution.products, solution.inverse, Frame(low / 2 + high / 2, high / 2 - low / 2 or 1.0)
    )


def _curve(model: Linear, solution: LeastSquares, ranges: Sequence[tuple[float, float]]) -> LinearCurve:
    """The solution, spread over all columns of the design."""
    width, slots = model.design.width, [slot for _, slot in model.free]
    coefficients, inverse, null_vectors = solution.estimates, solution.inverse, list(solution.relations.values())
    if slots != list(range(width)):
        spread = arb_mat([[int(slot == place) for place in range(width)] for slot in slots])
        coefficients, *null_vectors = (arb_mat([coefficients, *null_vectors]) * spread).tolist()
        inverse = spread.transpose() * inverse * spread
        for slot, value in model.fixed.items():
            coefficients[slot] = arb(repr(value))
    return LinearCurve(model.design, ranges, coefficients, inverse, null_vectors, solution.rank, solution.bits)


def _log_sign(rows: Rows, signs: Signs) -> int:
    fixed = rows.problem.spec.fix.get("a")
    sign = 1 if signs.positive.rows >= signs.negative.rows else -1
    if fixed is not None and fixed * sign < 0:
        raise DataError(f"--fix a={fixed:g} has the opposite sign to {quoted(rows.problem.y.label)}. Give it y's sign.")
    unfit = signs.zero.merged(signs.negative if sign > 0 else signs.positive)
    if unfit.rows:
        model, wrong = rows.problem.model, "negative" if sign > 0 else "positive, unlike the rest"
        raise DataError(
            f"{unfit.where(rows.dataset)}: {quoted(rows.problem.y.label)} is 0 or {wrong}, and --model {model.kind} "
            f"fits its logarithm. Try --direct, which fits {model.text} to the values as they are."
        )
    return sign


def with_y_units(rows: Rows, solved: Mapping[Key, Solved]) -> dict[Key, Solved]:
    """A second pass over log fits, for their sums of squares in y's own units."""
    predictors, exact = {key: each.predictor for key, each in solved.items()}, rows.problem.request.exact

    def misfit(key: Key, observations: Observations) -> Gram | None:
        """The Gram of 1, y and the residual."""
        if key not in predictors:
            return None
        block, y, roots = observations
        fitted = predictors[key].in_y_units(predictors[key].curve.evaluate(block, precise=exact).value)
        residuals = np.nan_to_num(y - fitted)
        if exact:
            return exact_gram([Exact.of_text(y, None), Exact.of_floats(residuals)], roots, None)
        return float_gram([y, residuals], roots, None)

    totals, found = rows.fold(misfit), {}
    for key, each in solved.items():
        gram = rows.value(totals[key])
        with Precision(each.solution.bits):
            sse = arb(0) if each.solution.sse.is_zero() else arb(gram.products[2, 2]) / gram.denominator
            found[key] = each._replace(in_y_units=Sums.of(gram, 1, sse))
    return found
