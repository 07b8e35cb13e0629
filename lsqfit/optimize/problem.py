"""A formula on some rows: its residuals and Jacobian, for one set of parameters or for many at once."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import lru_cache, partial, reduce
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from lsqfit.expressions.calculus import derivative, linear_parameters
from lsqfit.expressions.evaluate import evaluate
from lsqfit.expressions.functions import COMPARISONS
from lsqfit.expressions.tree import ONE, ZERO, Node, column, in_order, leaves, parameter, substituted
from lsqfit.linalg import small
from lsqfit.linalg.arrays import EPSILON, Floats, Integers, Mask, lengths, scrambled, spread_rows, triangle

PERIODIC = ("sin", "cos", "tan")
CHOICES = ("min", "max", *COMPARISONS)  # they change their course where their arguments meet
TILE = 1 << 16  # values in one array, so that intermediate results stay in the cache
IS_LINEAR_ROW = column("\0linear row")  # marks rows that stand for other groups, and are always fitted by least squares
AS_GOOD = 3.84  # a rise in χ² that a 5% test could not tell from chance
_PART = 1 << 14  # rows
_T = TypeVar("_T")


@lru_cache(maxsize=4096)
def parameters_in(node: Node) -> frozenset[Node]:
    return frozenset(each for each in in_order(node) if each.op == "parameter")


@lru_cache(maxsize=4096)
def has_data(node: Node) -> bool:
    return any(each.op == "column" for each in in_order(node))


def has_wave(formula: Node) -> bool:
    return any(node.op in PERIODIC and parameters_in(node) for node in in_order(formula))


class SeparableModel(NamedTuple):
    """A formula, split into the part that is linear in some parameters and the rest. Parameters go by their place."""

    formula: Node
    parameters: list[Node]
    slopes: list[Node]
    linear: list[int]
    nonlinear: list[int]
    rest: Node  # the formula with its linear parameters at 0
    low: Floats
    high: Floats

    @staticmethod
    def of(formula: Node, bounds: Mapping[str, Sequence[float]]) -> SeparableModel:
        parameters = [parameter(name) for name in leaves("parameter", formula)]
        slopes = [derivative(formula, each) for each in parameters]
        low, high = np.reshape([bounds.get(each.text, (-np.inf, np.inf)) for each in parameters], (-1, 2)).T
        # Which parameters can be linear together depends on which are asked first.
        linear = max((linear_parameters(formula, order) for order in (parameters, parameters[::-1])), key=len)
        return SeparableModel(formula, parameters, slopes, [], [], formula, low, high).with_linear(linear)

    def with_linear(self, linear: Collection[Node]) -> SeparableModel:
        """With only these parameters treated as linear."""
        return self._replace(
            linear=[place for place, each in enumerate(self.parameters) if each in linear],
            nonlinear=[place for place, each in enumerate(self.parameters) if each not in linear],
            rest=substituted(self.formula, dict.fromkeys(linear, ZERO)),
        )

    @property
    def offset(self) -> int | None:
        """The place of a parameter that is simply added."""
        return self.slopes.index(ONE) if ONE in self.slopes else None

    @property
    def bounds(self) -> dict[str, tuple[float, float]]:
        return {each.text: (low, high) for each, low, high in zip(self.parameters, self.low, self.high, strict=True)}

    def at_bounds(self, parameters: Floats) -> Mask:
        return (parameters <= self.low) | (parameters >= self.high)

    def clipped(self, parameters: Floats) -> Floats:
        return np.minimum(np.maximum(parameters, self.low), self.high)

    def named(self, parameters: Floats) -> dict[Node, Floats]:
        """Values for `evaluate`. Each set of parameters lies along the last axis."""
        return {each: parameters[..., place] for place, each in enumerate(self.parameters)}

    def values(self, nodes: Sequence[Node], parameters: Floats) -> Floats:
        """Of expressions in the parameters alone, by trial and node."""
        found = np.empty((len(parameters), len(nodes)))
        for place, values in enumerate(evaluate(nodes, self.named(parameters))):
            found[:, place] = values
        return found

    def with_gradient(self, node: Node) -> list[Node]:
        """An expression, followed by its derivative by each parameter."""
        return [node, *(derivative(node, each) for each in self.parameters)]


class Trials(NamedTuple):
    """Sets of parameters, as rows, each tried on one group of the data. An undefined one has an infinite SSE."""

    parameters: Floats
    sse: Floats
    groups: Integers

    @staticmethod
    def joined(parts: Sequence[Trials]) -> Trials:
        return Trials(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, chosen: Integers | Mask | slice) -> Trials:
        return Trials(self.parameters[chosen], self.sse[chosen], self.groups[chosen])

    def where(self, chosen: Mask, other: Trials) -> Trials:
        """These trials where they are chosen, and the other's elsewhere."""
        parameters = np.where(chosen[:, None], self.parameters, other.parameters)
        return Trials(parameters, np.where(chosen, self.sse, other.sse), self.groups)

    def ranked(self) -> Trials:
        """The defined trials, group by group, and the best of each group first."""
        order = np.lexsort((self.sse, self.groups))
        return self.take(order[np.isfinite(self.sse[order])])

    def best(self) -> Trials:
        """The first of each group's ranked trials."""
        return self.take(ranks(self.groups) == 0)


class Stream(NamedTuple):
    """All the rows of a group, when only a sample of them is in memory."""

    rows: int
    squares: float  # of the weighted y
    fold: Callable[[Callable[[Objective], Any], Callable[[Any, Any], Any]], Any]  # one pass: map its parts, and merge


class Objective(NamedTuple):
    """A model and the rows of one group or, with a leading axis, of many groups.

    Groups are padded to one length by repeating a row with a weight of 0. Where a method takes many sets of
    parameters, one group serves them all, and many groups serve one each: `of_groups` lines them up.

    `residuals_and_slopes` says what a residual is. A subclass that overrides it, on a model with no linear
    parameters, has the whole optimiser and its profiles, as `orthogonal.Distances` and `deviance.Deviance` do.
    """

    model: SeparableModel
    columns: Mapping[Node, Floats]
    y: Floats
    sqrt_weights: Floats  # scaled so that the largest weighted y is near 1, which keeps every sum within range
    stream: Stream | None = None  # if given, sums run over its rows, and those above are a sample of them
    loss: Any = None  # what else a subclass must know to make residuals

    @property
    def x(self) -> Floats:
        """The first input."""
        return next(iter(self.columns.values()))

    @property
    def length(self) -> int:
        """The rows of a group, with its padding."""
        return int(self.y.shape[-1])

    @property
    def dof(self) -> Integers:
        """For each group, its rows less the parameters, and at least 1."""
        rows = self.stream.rows if self.stream else np.count_nonzero(self.sqrt_weights, axis=-1)
        return np.asarray(np.maximum(1, rows - len(self.model.parameters)))

    @staticmethod
    def joined(parts: Sequence[Objective]) -> Objective:
        """The rows of several parts, as one group."""
        return parts[0]._replace(
            columns={name: np.concatenate([part.columns[name] for part in parts]) for name in parts[0].columns},
            y=np.concatenate([part.y for part in parts]),
            sqrt_weights=np.concatenate([part.sqrt_weights for part in parts]),
        )

    def mapped(self, change: Callable[[Floats], Floats]) -> Self:
        """With a change to each of the arrays in memory, and no stream."""
        columns = {name: change(values) for name, values in self.columns.items()}
        return type(self)(self.model, columns, change(self.y), change(self.sqrt_weights), None, self.loss)

    def take(self, rows: Integers | Mask | slice) -> Self:
        return self.mapped(lambda values: values[..., rows])

    def thinned(self, count: int) -> Self:
        """At most so many rows, from all over."""
        return self.take(spread_rows(self.length, count))

    def of_groups(self, groups: Integers | Mask | slice | int) -> Self:
        return self if self.y.ndim == 1 else self.mapped(lambda values: values[groups])

    def in_memory(self) -> Self:
        return self._replace(stream=None)

    def unweighted(self) -> Objective:
        return Objective(self.model, self.columns, self.y, np.ones(self.y.shape))

    def sorted(self) -> Self:
        """In order of x, with the padding last. A search of these rows cannot depend on the order they came in."""
        x = np.where(self.sqrt_weights > 0, self.x, np.inf)
        if (x[..., 1:] > x[..., :-1]).all():
            return self
        order = np.argsort(x, axis=-1)
        is_new = np.diff(np.take_along_axis(x, order, -1), prepend=-np.inf) > 0
        if not is_new.all():  # ties go by a hash of the row, since an order by y would be a pattern in the residuals
            hashes: Integers = np.zeros(x.shape, np.uint64)
            for values in (*self.columns.values(), self.y, self.sqrt_weights):
                hashes = scrambled(hashes ^ values.view(np.uint64))
            keys = np.cumsum(is_new, axis=-1, dtype=np.uint64) << 40 | np.take_along_axis(hashes, order, -1) >> 24
            order = np.take_along_axis(order, np.argsort(keys, axis=-1), -1)
        return self.mapped(lambda values: np.take_along_axis(values, order, -1))._replace(stream=self.stream)

    def values(self, nodes: Sequence[Node], parameters: Floats) -> Floats:
        """Weighted values, indexed by trial, node and row."""
        found = np.empty((len(parameters), len(nodes), self.length))
        named = self.model.named(parameters[:, None])
        if found.size > TILE:  # a term that is the same in every trial is then computed once
            named = {name: values[:1] if (values == values[0]).all() else values for name, values in named.items()}
        step = max(1024, TILE // max(1, len(parameters)))
        for start in range(0, self.length, step):
            rows = (..., slice(start, start + step))
            results = evaluate(nodes, named | {name: values[rows] for name, values in self.columns.items()})
            for place, result in enumerate(results):
                np.multiply(result, self.sqrt_weights[rows], out=found[:, place][rows])
        return found

    def fitted(self, parameters: Floats) -> Floats:
        """The formula's values, by trial and row."""
        return self.unweighted().values([self.model.formula], parameters)[:, 0]

    def is_defined(self, parameters: Floats) -> bool:
        """Whether every part of the formula is finite, so that its value is more than a limit."""
        return bool(np.isfinite(self.values(in_order(self.model.formula), parameters[None])).all())

    def residuals_and_slopes(self, curve: Node, slopes: Sequence[Node], parameters: Floats) -> Floats:
        """For each trial, the residuals from a curve, and then the given derivatives of it on the same scale."""
        found = self.values([curve, *slopes], parameters)
        np.subtract(self.y * self.sqrt_weights, found[:, 0], out=found[:, 0])
        return found

    def residuals(self, parameters: Floats) -> Floats:
        """For one set of parameters, or for many as rows."""
        found = self.residuals_and_slopes(self.model.formula, [], np.atleast_2d(parameters))[:, 0]
        return found if parameters.ndim > 1 else found[0]

    def linearised(self, parameters: Floats) -> tuple[Floats, Floats]:
        """The residuals, and the Jacobian with one row for each parameter. For one set of parameters, or many."""
        columns = _with_jacobian(parameters, self)
        return columns[..., 0, :], columns[..., 1:, :]

    def condensed(self, parameters: Floats) -> tuple[Floats, Floats]:
        """Like `linearised`, over all the rows, for callers that need only inner products."""
        columns = self.shortened(partial(_with_jacobian, parameters))
        return columns[..., 0, :], columns[..., 1:, :]

    def shortened(self, columns_of: Callable[[Objective], Floats]) -> Floats:
        """Long columns give way to the triangle of their QR factorisation, which has the same inner products."""
        if self.length <= TILE and not self.stream:
            return columns_of(self)
        shortened: Floats = self.fold(partial(_triangle_of, columns_of), _joined_triangles)
        return shortened.mT

    def fold(self, summary_of: Callable[[Objective], _T], merged: Callable[[_T, _T], _T], rows: int = _PART) -> _T:
        """A summary of all the rows, which are taken so many at a time."""
        if self.stream:
            total: _T = self.stream.fold(
                partial(Objective.fold, summary_of=summary_of, merged=merged, rows=rows), merged
            )
            return total
        parts = (self.take(slice(start, start + rows)) for start in range(0, self.length, rows))
        return reduce(merged, map(summary_of, parts))

    def scatter(self) -> Floats:
        """The residuals of the best constant."""
        weights = (self.sqrt_weights / self.sqrt_weights.max(axis=-1, keepdims=True)) ** 2
        return np.asarray((self.y - np.average(self.y, -1, weights, keepdims=True)) * self.sqrt_weights)

    def size(self) -> Floats:
        """For each group, the sum of the squares of its weighted y."""
        return np.asarray(self.stream.squares if self.stream else squares(self.y * self.sqrt_weights))

    def rounding(self) -> Floats:
        """For each group, the SSE that the rounding of y alone would leave."""
        return np.asarray((32 * EPSILON) ** 2 * self.size())

    def as_good(self, sse: Floats | float) -> Floats:
        """For each group, the largest SSE that a 5% test could not tell from this one."""
        return np.asarray(sse * (1 + AS_GOOD / self.dof) + self.rounding())


def _with_jacobian(parameters: Floats, rows: Objective) -> Floats:
    found = rows.residuals_and_slopes(rows.model.formula, rows.model.slopes, np.atleast_2d(parameters))
    if not np.isfinite(found.sum()):
        found[:, 1:][~np.isfinite(found[:, 1:])] = 0  # see `usable_slopes`
    return found if parameters.ndim > 1 else found[0]


def _triangle_of(columns_of: Callable[[Objective], Floats], part: Objective) -> Floats:
    return small.condensed(columns_of(part))


def _joined_triangles(one: Floats, other: Floats) -> Floats:
    return triangle(np.concatenate([one, other], axis=-2))


def ranks(groups: Integers) -> Integers:
    """For sorted group numbers, the place of each within its group."""
    return np.arange(len(groups)) - np.searchsorted(groups, groups)


def squares(values: Floats) -> Floats:
    """The sum of squares along the last axis."""
    return np.asarray(np.vecdot(values, values))


def normalise(columns: Floats) -> Floats:
    """Scale each column, along the last axis, to unit length, and return the lengths. A zero column stays."""
    sizes = np.sqrt(np.vecdot(columns, columns))
    if not 1e-140 < sizes.min(initial=1) <= sizes.max(initial=1) < 1e140:
        is_extreme = ~((sizes > 1e-140) & (sizes < 1e140))
        sizes[is_extreme] = lengths(columns[is_extreme], -1)
    columns *= (1 / sizes)[..., None]
    return np.asarray(sizes)
