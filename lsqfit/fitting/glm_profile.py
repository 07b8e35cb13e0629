"""Profile intervals for counts that are fitted by linear terms."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from lsqfit.core.observations import Observations
from lsqfit.core.sample import Sample
from lsqfit.core.solution import Batch
from lsqfit.design.forms import Linear
from lsqfit.design.problem import Problem
from lsqfit.expressions.tree import ONE, Node, column, constant, parameter, substituted, times, total
from lsqfit.linalg.arrays import Floats, Integers
from lsqfit.linalg.small import symmetric_power
from lsqfit.model.curves import Estimate
from lsqfit.model.families import Family

_PROFILED_WORK = 5e6  # rows × coefficients², about half a second. With more, intervals are linearised unless asked for
_SKEWED = 0.03  # as that of 1,000 events. It moves an interval by a hundredth of its half-width


def wants_profiles(problem: Problem, model: Linear, held_rows: int) -> bool:
    is_affordable = held_rows * len(model.free) ** 2 <= _PROFILED_WORK or problem.spec.errors == "profile"
    return is_affordable and not problem.complements and problem.spec.errors != "classical"


def profiler_of(family: Family, batch: Batch, sample: Sample) -> Callable[..., Floats] | None:
    """Long input has one only where rare events or a rare level skew the likelihood.

    With these links, the shape of that depends on the fitted means and not on y, so a sample shows it.
    """
    (rows, counts, _), curve = sample.drawn(), batch.curves(0).curve
    if sample.is_whole:
        return lambda *asked: _profiles(batch, rows, curve.evaluate(rows.block), *asked)
    if not family.is_transformed:
        return None
    (values, directions), sizes = curve.evaluate(rows.block), counts * rows.sizes
    weights, means = sizes * family.variance(values), family.inverse(values)
    factor = batch.parameters.factor()[0].astype(float)
    moves = factor @ directions / np.linalg.norm(factor, axis=1, keepdims=True)
    skews = (moves * moves * moves) @ (weights * (1 - 2 * means / family.top))
    information = directions * weights @ directions.T  # the identity, but for the chance of the sample
    if not np.any(np.abs(skews) > _SKEWED) or np.linalg.eigvalsh(information)[0] < 0.5:
        return None
    estimate = Estimate(values, symmetric_power(information, -0.5) @ directions)
    return partial(_profiles, batch, Observations(rows.block, means, np.sqrt(sizes)), estimate)


def _profiles(
    batch: Batch, rows: Observations, estimate: Estimate, groups: Integers, quantities: Sequence[Node], rises: Floats
) -> Floats:
    """In the fit's orthonormal basis, which float64 can hold whatever the conditioning of the user's terms."""
    from lsqfit.optimize.deviance import Counting, Deviance, deviance_profiles
    from lsqfit.optimize.problem import Objective, SeparableModel

    family, (values, directions) = batch.model.response, estimate
    assert isinstance(family, Family)
    axes = [parameter(f"u{place}") for place in range(len(directions))]
    columns = dict(zip((column(f"\0{place}") for place in range(len(axes) + 1)), [*directions, values], strict=True))
    formula = total(map(times, [*axes, ONE], columns))
    plain = Objective(SeparableModel.of(formula, {}), columns, rows.y, rows.sqrt_weights_or_ones)
    estimates, factor = batch.parameters.values[0].astype(float), batch.parameters.factor()[0].astype(float)
    in_basis = {
        parameter(name): total([*map(times, map(constant, row), axes), constant(estimate)])
        for name, estimate, row in zip(batch.parameters.names, estimates.tolist(), factor.tolist(), strict=True)
    }
    quantities = [substituted(each, in_basis) for each in quantities]
    return deviance_profiles(Deviance.of(plain, Counting(family)), np.zeros(len(axes)), groups, quantities, rises)
