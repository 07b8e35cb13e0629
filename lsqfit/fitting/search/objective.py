"""A formula on some rows: its residuals and derivatives, for one set of parameters or for many at once."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from lsqfit.expressions.calculus import derivative, linear_parameters
from lsqfit.expressions.evaluate import evaluate
from lsqfit.expressions.tree import ZERO, Node, leaves, parameter, substituted
from lsqfit.models.curves import usable_slopes
from lsqfit.numerics.arrays import EPSILON, Floats, Integers, Mask, triangle
from lsqfit.numerics.norms import lengths

_TILE = 1 << 15  # values in one array, so that intermediate results stay in the cache


class Shape(NamedTuple):
    """The formula, split into the part that is linear in some parameters and the rest."""

    formula: Node
    parameters: list[Node]
    slopes: list[Node]
    linear: list[int]
    nonlinear: list[int]
    rest: Node  # the formula with its linear parameters at 0
    low: Floats
    high: Floats

    @staticmethod
    def of(formula: Node, bounds: Mapping[str, tuple[float, float]]) -> Shape:
        parameters = [parameter(name) for name in leaves("parameter", formula)]
        # Which parameters can be linear together depends on which are asked first.
        linear = max((linear_parameters(formula, order) for order in (parameters, parameters[::-1])), key=len)
        low, high = np.array([bounds.get(each.text, (-np.inf, np.inf)) for each in parameters]).T
        return Shape(
            formula,
            parameters,
            [derivative(formula, each) for each in parameters],
            [place for place, each in enumerate(parameters) if each in linear],
            [place for place, each in enumerate(parameters) if each not in linear],
            substituted(formula, dict.fromkeys(linear, ZERO)),
            low,
            high,
        )

    def at_bounds(self, parameters: Floats) -> Mask:
        return (parameters <= self.low) | (parameters >= self.high)


class Trials(NamedTuple):
    """Sets of parameters, as rows. An undefined one has an infinite SSE."""

    parameters: Floats
    sse: Floats

    def take(self, chosen: Integers | Mask | slice) -> Trials:
        return Trials(self.parameters[chosen], self.sse[chosen])

    def ranked(self) -> Trials:
        order = np.argsort(self.sse, kind="stable")
        return self.take(order[np.isfinite(self.sse[order])])

    @staticmethod
    def joined(parts: Sequence[Trials]) -> Trials:
        return Trials(np.concatenate([part.parameters for part in parts]), np.concatenate([part.sse for part in parts]))


class Objective(NamedTuple):
    """`roots` are scaled so that the largest weighted y is near 1, which keeps every sum within range."""

    shape: Shape
    columns: Mapping[Node, Floats]
    y: Floats
    roots: Floats

    def take(self, rows: Integers | Mask | slice) -> Objective:
        return Objective(
            self.shape, {name: values[rows] for name, values in self.columns.items()}, self.y[rows], self.roots[rows]
        )

    @property
    def x(self) -> Floats:
        """The first input."""
        return next(iter(self.columns.values()))

    def values(self, nodes: Sequence[Node], parameters: Floats) -> Floats:
        """Weighted values, indexed by trial, node and row."""
        found = np.empty((len(parameters), len(nodes), len(self.y)))
        named = dict(zip(self.shape.parameters, parameters.T[:, :, None], strict=True))
        step = max(1024, _TILE // len(parameters))
        for start in range(0, len(self.y), step):
            rows = slice(start, start + step)
            results = evaluate(nodes, named | {name: values[rows] for name, values in self.columns.items()})
            for place, result in enumerate(results):
                np.multiply(result, self.roots[rows], out=found[:, place, rows])
        return found

    def residuals(self, parameters: Floats) -> Floats:
        return np.asarray(self.y * self.roots - self.values([self.shape.formula], parameters[None])[0, 0])

    def linearised(self, parameters: Floats) -> tuple[Floats, Floats]:
        """The residuals, and the Jacobian with one row for each parameter."""
        found = self.values([self.shape.formula, *self.shape.slopes], parameters[None])[0]
        return self.y * self.roots - found[0], usable_slopes(found[1:])

    def condensed(self, parameters: Floats) -> tuple[Floats, Floats]:
        """Like `linearised`, for callers that need only inner products."""
        columns = self._shortened(lambda part: np.vstack(part.linearised(parameters)))
        return columns[0], columns[1:]

    def _shortened(self, columns_of: Callable[[Objective], Floats]) -> Floats:
        """Long columns give way to short ones with the same inner products, which spares memory."""
        if len(self.y) <= _TILE:
            return columns_of(self)
        parts = (self.take(slice(start, start + _TILE // 2)) for start in range(0, len(self.y), _TILE // 2))
        return np.concatenate([triangle(columns_of(part).mT).mT for part in parts], axis=-1)

    def rounding(self) -> float:
        """The SSE that the rounding of y alone would leave."""
        return float((32 * EPSILON * np.linalg.norm(self.y * self.roots)) ** 2)

    def projected(self, parameters: Floats, *, shortened: bool = False) -> tuple[Trials, Floats, Floats]:
        """Give each trial its best linear parameters. Also returns the residuals, and the unit linear columns."""
        shape, parameters = self.shape, np.clip(parameters, self.shape.low, self.shape.high)

        def linear_problem(part: Objective) -> Floats:
            found = part.values([shape.rest, *(shape.slopes[place] for place in shape.linear)], parameters)
            found[:, 0] = part.y * part.roots - found[:, 0]
            return found

        found = self._shortened(linear_problem) if shortened else linear_problem(self)
        residuals, columns = found[:, 0], found[:, 1:]
        if shape.linear:
            sizes = normalise(columns)
            best = least_squares(columns, residuals[:, None])[:, :, 0] / sizes
            parameters[:, shape.linear] = np.clip(best, shape.low[shape.linear], shape.high[shape.linear])
            residuals -= ((parameters[:, shape.linear] * sizes)[:, None] @ columns)[:, 0]
        sse = np.einsum("ij,ij->i", residuals, residuals)
        return (
            Trials(parameters, np.where(np.isfinite(sse) & np.isfinite(parameters).all(axis=1), sse, np.inf)),
            residuals,
            columns,
        )

    def screened(self, parameters: Floats) -> Trials:
        step = max(1, _TILE // len(self.y))
        return Trials.joined(
            [
                self.projected(parameters[start : start + step], shortened=True)[0]
                for start in range(0, len(parameters), step)
            ]
        )


def normalise(columns: Floats) -> Floats:
    """Scale each column, along the last axis, to unit length, and return the lengths. A zero column stays."""
    sizes = lengths(columns, -1)
    columns *= (1 / sizes)[..., None]
    return sizes


def least_squares(columns: Floats, targets: Floats) -> Floats:
    """For each trial, the fit of each target to unit columns. A slight ridge lets dependent columns pass."""
    products = np.nan_to_num(columns @ columns.transpose(0, 2, 1)) + 1e-14 * np.eye(columns.shape[1])
    try:
        return np.linalg.solve(products, columns @ targets.transpose(0, 2, 1))
    except np.linalg.LinAlgError:
        return np.asarray(np.linalg.pinv(products, hermitian=True) @ (columns @ targets.transpose(0, 2, 1)))
