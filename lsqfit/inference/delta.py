"""Any expressions in a batch's parameters, with their errors: the coefficients, and whatever is derived from them."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from flint import arb

from lsqfit.core.solution import Batch, Errors, Parameters
from lsqfit.design.forms import Formula
from lsqfit.expressions.calculus import derivative
from lsqfit.expressions.evaluate import evaluate, evaluate_wide
from lsqfit.expressions.tree import ZERO, Node, in_order, minus, parameter, plus, summands
from lsqfit.linalg.arrays import Floats, Mask
from lsqfit.linalg.distributions import critical_values, dof_of_rough_t_95, rough_t_95, two_sided_ps
from lsqfit.linalg.generic import Numbers, diagonals, rounded, sandwich, without_noise
from lsqfit.results.figures import Entries
from lsqfit.results.fits import Coefficient

_CANCELLED = 1e-7  # what is left of a sum that cancels, when its terms carry float64's rounding


class DeltaMethod(NamedTuple):
    """Expressions at the estimates. Errors reach them through their derivatives."""

    values: Numbers
    slopes: Numbers | None  # by group, expression and parameter; None if the expressions are the parameters
    is_determined: Mask  # by the data, and so neither fixed nor free to be anything

    @staticmethod
    def of(parameters: Parameters, expressions: Sequence[Node]) -> "DeltaMethod":
        leaves = list(map(parameter, parameters.names))
        if list(expressions) == leaves:
            is_free = [
                any(not vector[place].is_zero() for vector in parameters.null_vectors) for place in range(len(leaves))
            ]
            return DeltaMethod(parameters.values, None, ~np.array(is_free, bool))
        derivatives = [slopes.get(leaf, ZERO) for slopes in map(_gradient, expressions) for leaf in leaves]
        found = _values([*expressions, *derivatives], leaves, parameters)
        slopes = found[:, len(expressions) :].reshape(len(found), len(expressions), len(leaves))
        is_fixed = np.reshape([each is ZERO for each in derivatives], slopes.shape[1:]).all(axis=1)
        is_free = [not all(_cancels(row, vector) for vector in parameters.null_vectors) for row in slopes[0]]
        return DeltaMethod(without_noise(found[:, : len(expressions)]), slopes, ~np.logical_or(is_fixed, is_free))

    def all_slopes(self) -> Numbers:
        groups, count = self.values.shape
        return np.broadcast_to(np.eye(count), (groups, count, count)) if self.slopes is None else self.slopes

    def covariance(self, of_parameters: Numbers) -> Numbers:
        carried = of_parameters if self.slopes is None else sandwich(self.slopes, of_parameters)
        if self.is_determined.all():
            return carried
        return carried * np.where(np.outer(self.is_determined, self.is_determined), 1, np.nan)

    def std_errors(self, of_parameters: Numbers) -> Numbers:
        return np.asarray(np.sqrt(without_noise(np.abs(diagonals(self.covariance(of_parameters))))))


def standard_errors(batch: Batch, delta: DeltaMethod) -> tuple[Numbers, Floats]:
    """By group and expression: the errors in use, and their degrees of freedom."""
    errors = batch.errors
    found, dof = delta.std_errors(errors.covariance), degrees_of_freedom(errors, delta)
    if errors.floor is None:
        return found, dof
    least = delta.std_errors(batch.textbook.covariance) * errors.floor[:, None]
    ratios, least_dof = (found / least).astype(float), floor_dof(batch)[:, None]
    # The wider of the two intervals stands. Where that is the sandwich's, though its error is the smaller, the
    # degrees of freedom are those that give the textbook's error the same interval.
    matching = np.minimum(dof_of_rough_t_95(ratios * rough_t_95(dof)), least_dof)
    return np.where(ratios < 1, least, found), np.where(ratios < 1, matching, np.minimum(dof, least_dof))


def floor_dof(batch: Batch) -> Floats:
    """The textbook's, or the residuals' where σ that were given have been scaled to the scatter."""
    floor = batch.errors.floor
    return np.where((floor == 0) | (floor == 1), batch.textbook.dof, batch.dof)


def degrees_of_freedom(errors: Errors, delta: DeltaMethod) -> Floats:
    """An expression has the harmonic mean of its parameters', weighted by how much of its variance each brings."""
    if errors.parameter_dof is None:
        return np.broadcast_to(errors.dof[:, None], delta.values.shape)
    if delta.slopes is None:
        return errors.parameter_dof
    parts = delta.slopes * delta.slopes * diagonals(errors.covariance)[:, None]
    shares = (parts / parts.sum(axis=2, keepdims=True)).astype(float)
    found = np.round(1 / np.vecdot(shares, 1 / errors.parameter_dof[:, None]), 9)
    return np.where(np.isnan(found), errors.dof[:, None], found)


def coefficient_table(batch: Batch, expressions: Mapping[str, Node], level: float) -> Entries:
    """Call this under the batch's precision."""
    errors, nodes = batch.errors, list(expressions.values())
    linearised = DeltaMethod.of(batch.parameters, nodes)
    values, (std_errors, dof) = linearised.values, standard_errors(batch, linearised)
    is_textbook = errors.covariance is batch.textbook.covariance
    classical = std_errors if is_textbook else linearised.std_errors(batch.textbook.covariance)
    t, margins = values / std_errors, std_errors * critical_values(level, dof)
    low, high = errors.intervals(nodes) if errors.intervals else (values - margins, values + margins)
    for place in (place for place, name in enumerate(expressions) if name in batch.model.response.exponentiated):
        # The interval of the logarithm, exponentiated. There is no test against zero, which the value cannot be.
        factor = np.exp(margins[:, place] / values[:, place])
        low[:, place], high[:, place] = values[:, place] / factor, values[:, place] * factor
        t[:, place] *= np.nan
    inflation = dict(zip(batch.parameters.names, rounded(batch.conditioning.inflation).T, strict=True))
    undefined, t_values = np.full(len(values), np.nan), rounded(t)
    figures: dict[str, Any] = {
        "estimate": rounded(values),
        "std_error": rounded(std_errors),
        "t": t_values,
        "p": partial(two_sided_ps, np.where(_are_tested(batch, expressions), t_values.astype(float), np.nan), dof),
        "low": rounded(low),
        "high": rounded(high),
        "classical_std_error": rounded(classical),
        "vif": np.column_stack([inflation.get(name, undefined) for name in expressions]),
        "dof": np.where(np.isfinite(dof) & (dof > 0) & linearised.is_determined, dof, np.nan),
    }
    return Entries(Coefficient, tuple(expressions), figures)


def _are_tested(batch: Batch, expressions: Mapping[str, Node]) -> list[bool]:
    """Against 0: not a place or a width, nor what cannot be 0 at all."""
    model = batch.model
    if not isinstance(model, Formula) and all(
        batch.coefficients.get(name) is node for name, node in expressions.items()
    ):
        return [True] * len(expressions)
    from lsqfit.expressions.roles import may_be_zero, places_and_widths

    untested = places_and_widths(model.formula) if isinstance(model, Formula) else set()
    # Those of 5pl and voigt are too involved for their form to show it.
    figures = {name for name in model.figures if name.startswith(("ec50", "fwhm"))}
    return [name not in figures and may_be_zero(node, untested) for name, node in expressions.items()]


def covariance_of(batch: Batch) -> Numbers:
    """Of the coefficients, under the errors in use. One that has the textbook's error keeps its correlations."""
    delta, errors = DeltaMethod.of(batch.parameters, list(batch.coefficients.values())), batch.errors
    covariance = delta.covariance(errors.covariance)
    if errors.floor is not None:
        growth = standard_errors(batch, delta)[0] / delta.std_errors(errors.covariance)
        growth = np.where(growth.astype(float) > 1, growth, 1)
        covariance = covariance * growth[:, :, None] * growth[:, None]
    return rounded(without_noise(covariance))


def _gradient(expression: Node) -> dict[Node, Node]:
    """A term at a time, since a surface's coefficient can be a sum over hundreds of parameters."""
    slopes: dict[Node, Node] = {}
    for sign, term in summands(expression):
        for leaf in (node for node in in_order(term) if node.op == "parameter"):
            slopes[leaf] = (plus if sign > 0 else minus)(slopes.get(leaf, ZERO), derivative(term, leaf))
    return slopes


def _values(nodes: Sequence[Node], leaves: Sequence[Node], parameters: Parameters) -> Numbers:
    """By group and node."""
    values = parameters.values
    known = {**parameters.constants, **dict(zip(leaves, values.T, strict=True))}
    results = (evaluate_wide if values.dtype == object else evaluate)(nodes, known)
    found = np.empty((len(values), len(nodes)), values.dtype)
    for place, result in enumerate(results):
        found[:, place] = result
    return found


def _cancels(slopes: Sequence[arb], vector: Sequence[arb]) -> bool:
    """Whether a move along a null vector leaves an expression as it is: a·b is determined though a and b are not."""
    terms = [slope * entry for slope, entry in zip(slopes, vector, strict=True)]
    return not abs(sum(terms, arb(0))) > _CANCELLED * sum(map(abs, terms))


def linearised_intervals(batch: Batch, nodes: Sequence[Node], level: float) -> tuple[Numbers, Numbers]:
    linearised = DeltaMethod.of(batch.parameters, nodes)
    std_errors, dof = standard_errors(batch, linearised)
    margins = std_errors * critical_values(level, dof)
    return linearised.values - margins, linearised.values + margins
