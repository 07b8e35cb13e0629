"""What the diagnostics look at: many linearised fits. The first axis is the fit, the last the row.

The fits may differ in size. A short one is then padded: with zeros in its `Residuals`, and with its last row in its
`Covariates`.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from lsqfit.linalg.arrays import Floats, Integers, Mask, Objects, inner_products, lengths
from lsqfit.linalg.generic import Numbers
from lsqfit.linalg.small import symmetric_power

ALL_LEVERAGE = 1 - 1e-9  # a row beyond this has a coefficient to itself, and its residual shows nothing

_Record = TypeVar("_Record", bound=tuple[Any, ...])


class Residuals(NamedTuple):
    """Covariances are those of the coefficients of the fit's orthonormal basis, over the residual variance.

    The textbook's is therefore the identity, and noise of covariance Σ gives influence·Σ·influenceᵀ.
    """

    influence: Floats  # (fit, rank, row): how far one unit of a row's noise moves those coefficients
    basis: Floats  # the same columns, orthonormal on these rows; the two differ for a part of the fit's rows
    values: Floats  # weighted, in units of the residual SD, and orthogonal to the basis
    sqrt_weights: Floats  # relative to each other, so that their squares cannot overflow
    dof: Floats

    @staticmethod
    def of(influence: Floats, values: Floats, sqrt_weights: Floats) -> Residuals:
        """As if the model were fitted to just these rows."""
        basis, products = influence, inner_products(influence, influence)
        rank = np.full(len(values), float(products.shape[1]))
        if not np.abs(products - np.eye(products.shape[1])).max(initial=0) < 1e-9:
            basis = symmetric_power(products, -0.5) @ influence
            rank = np.rint(dot(basis, basis).sum(axis=1))
        relative, dof = sqrt_weights / sqrt_weights.max(axis=1, keepdims=True), _sizes(sqrt_weights) - rank
        return Residuals(influence, basis, unexplained(basis, values[:, None])[:, 0], relative, dof)

    @property
    def rows(self) -> int:
        """With the padding."""
        return int(self.values.shape[1])

    @property
    def sizes(self) -> Integers:
        return _sizes(self.sqrt_weights)

    @property
    def rank(self) -> int:
        return int(self.basis.shape[1])

    @property
    def is_real(self) -> Floats:
        """1 for each row, and 0 in the padding."""
        return (self.sqrt_weights > 0).astype(float)

    def by_size(self) -> Iterator[tuple[Integers, Residuals]]:
        """The fits of each size, for a method that cannot take padding."""
        for size, alike in of_like_size(self.sizes):
            *arrays, dof = taken(self, alike)
            yield alike, Residuals._make([*(each[..., :size] for each in arrays), dof])

    def with_column(self, column: Floats) -> Residuals:
        """As if the model had one more."""
        new = unexplained(self.basis, (column * self.sqrt_weights)[:, None])
        new /= np.sqrt(dot(new, new))[..., None]
        basis = np.concatenate([self.basis, new], axis=1)
        return Residuals(basis, basis, unexplained(new, self.values[:, None])[:, 0], self.sqrt_weights, self.dof - 1)

    def whitened(self, variances: Floats) -> Residuals:
        """As if fitted with the weights that make the noise equal. The influence stays that of the real fit."""
        sd = np.sqrt(variances)
        refitted = Residuals.of(self.basis / sd[:, None], self.values / sd, self.sqrt_weights / sd)
        return refitted._replace(influence=self.influence)


def _sizes(sqrt_weights: Floats) -> Integers:
    if sqrt_weights[:, -1].all():
        return np.full(len(sqrt_weights), sqrt_weights.shape[1])
    return np.asarray(sqrt_weights.shape[1] - (sqrt_weights[:, ::-1] > 0).argmax(axis=1))


class Covariates(NamedTuple):
    """All else that is known of the rows, in the same layout."""

    y: Floats
    fitted: Floats
    sqrt_weights: Floats
    places: Integers  # in the input
    inputs: Floats  # (fit, regressor, row)
    positions: Floats  # (fit, axis, row)

    def on_rows(self, rows: Integers) -> Covariates:
        return Covariates(*(reordered(part, rows) for part in self))


def taken(record: _Record, fits: Mask | Integers) -> _Record:
    """Some fits of a named tuple of arrays, or of such tuples. What is no array holds for all fits.

    `fits` are in order. If they are all, nothing is copied.
    """
    first = record[0][0] if isinstance(record[0], tuple) else record[0]
    if fits.all() if fits.dtype == bool else len(fits) == len(first):
        return record
    parts = (
        part[fits] if isinstance(part, np.ndarray) else taken(part, fits) if isinstance(part, tuple) else part
        for part in record
    )
    return type(record)(*parts)


def padded(parts: Sequence[Objects], *, repeats: bool = False) -> Objects:
    """The arrays of single fits as one. A short one is filled up with zeros, or `repeats` its last row."""
    found = np.zeros((len(parts), *parts[0].shape[1:-1], max(part.shape[-1] for part in parts)), parts[0].dtype)
    for own, (part,) in zip(found, parts, strict=True):
        own[..., : part.shape[-1]] = part
        if repeats:
            own[..., part.shape[-1] :] = part[..., -1:]
    return found


def dot(one: Floats, other: Floats) -> Floats:
    return np.asarray(np.vecdot(one, other))


def contrasts_of(factor: Numbers) -> Floats:
    """By fit and parameter: its direction in the orthonormal basis, from the factor of the covariance."""
    rows = factor.astype(float)
    return np.asarray(np.nan_to_num(rows / lengths(rows, 2)[..., None]))


def leverages(basis: Floats) -> Floats:
    return np.asarray(np.einsum("fji,fji->fi", basis, basis))


def unexplained(basis: Floats, columns: Floats) -> Floats:
    """What an orthonormal basis leaves of each column."""
    return columns - inner_products(columns, basis) @ basis


def unit_range(values: Floats) -> Floats:
    """Moved and scaled to run from -1 to 1, or 0 if constant."""
    low, high = values.min(axis=-1, keepdims=True) / 2, values.max(axis=-1, keepdims=True) / 2
    return np.asarray((values - (low + high)) / np.where(high > low, high - low, 1))


def reordered(values: Objects, rows: Integers) -> Objects:
    """Each fit's values at its own rows. Flat indices are several times as quick as `take_along_axis`."""
    if len(values) == 1:
        return np.asarray(values.take(rows[0], axis=-1))
    return values.take(flat_places(values.shape, rows))


def flat_places(shape: tuple[int, ...], rows: Integers) -> Integers:
    """Where each fit's own rows stand in a flattened array of this shape."""
    starts = np.arange(0, math.prod(shape), shape[-1]).reshape(*shape[:-1], 1)
    return starts + (rows if len(shape) == 2 else rows[:, None])


def dense_ranks(keys: Floats) -> Integers:
    """For each row, how many distinct keys are below its own."""
    if (keys[:, 1:] > keys[:, :-1]).all():
        return np.broadcast_to(np.arange(keys.shape[1]), keys.shape)
    order = flat_places(keys.shape, np.argsort(keys))
    in_order, counted, ranks = keys.take(order), *np.zeros((2, *keys.shape), np.int64)
    np.cumsum(in_order[:, 1:] != in_order[:, :-1], axis=1, out=counted[:, 1:])
    ranks.ravel()[order] = counted
    return np.asarray(ranks)


def sums_by(codes: Integers, values: Floats, count: int) -> Floats:
    """For each fit, the sum of the values that have each code from 0 up to `count`."""
    shape = (*values.shape[:-1], count)
    return np.asarray(np.bincount(flat_places(shape, codes).ravel(), values.ravel(), math.prod(shape)).reshape(shape))


def of_like_size(sizes: Integers) -> Iterator[tuple[int, Integers]]:
    """Each size, with the fits that have it."""
    for size in np.flatnonzero(np.bincount(sizes)).tolist():
        yield size, np.flatnonzero(sizes == size)
