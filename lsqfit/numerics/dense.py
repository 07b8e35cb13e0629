"""Ax = b in float64 by LAPACK, for matrices too large for wide arithmetic. Each figure is computed when it is asked."""

from functools import cached_property

import numpy as np

from lsqfit.numerics.rank import directions_beyond_rounding
from lsqfit.numerics.wide import Floats, triangle

_PLAIN_SVD_SUFFICES = 1e5  # up to this κ, scaling could save few digits and cannot change the rank


def lengths(matrix: Floats, axis: int) -> Floats:
    """Euclidean lengths that do not overflow; 1 for what is all zero."""
    largest = np.abs(matrix).max(axis=axis, keepdims=True)
    largest[largest == 0] = 1
    return np.asarray((largest * np.maximum(1, np.linalg.norm(matrix / largest, axis=axis, keepdims=True))).ravel())


class Dense:
    """`rounding` is the relative error of the entries."""

    def __init__(self, matrix: Floats, rounding: float) -> None:
        self.matrix, self._rounding = matrix, rounding
        self.singular_values: Floats = np.linalg.svd(matrix, compute_uv=False)
        self.is_plain = bool(
            self.singular_values[-1] * min(_PLAIN_SVD_SUFFICES, 1e-2 / (rounding or 1e-300)) > self.singular_values[0]
        )
        rows, columns = matrix.shape
        # Scaling rows changes nothing only if every equation can be met.
        self._row_scales = lengths(matrix, 1) if rows <= columns and not self.is_plain else np.ones(rows)
        self.rank = min(rows, columns) if self.is_plain else self._rank()
        if self.rank < rows <= columns:
            self._row_scales = np.ones(rows)
            for name in ("_column_scales", "_scaled", "_svd", "balanced_values"):
                self.__dict__.pop(name, None)

    @cached_property
    def _column_scales(self) -> Floats:
        return lengths(self.matrix / self._row_scales[:, None], 0)

    @cached_property
    def _scaled(self) -> Floats:
        return self.matrix / self._row_scales[:, None] / self._column_scales

    @cached_property
    def _svd(self) -> tuple[Floats, Floats, Floats]:
        return np.linalg.svd(self._scaled, full_matrices=len(self.matrix) < self.matrix.shape[1])

    @cached_property
    def balanced_values(self) -> Floats:
        """The singular values of the matrix as it is solved, which set the digits that are lost."""
        return np.linalg.svd(self._scaled, compute_uv=False)

    def _rank(self) -> int:
        if self.balanced_values[-1] > (self._rounding + 1e-15) * np.sqrt(self.matrix.shape[1]):
            return len(self.balanced_values)
        return directions_beyond_rounding(*self._svd[1:], self._rounding)

    def solve(self, b: Floats) -> Floats:
        if (self.rank, self.rank) == self.matrix.shape:
            return np.linalg.solve(self._scaled, b / self._row_scales) / self._column_scales
        if self.rank == self.matrix.shape[1]:
            r = triangle(np.column_stack([self._scaled, b]))
            return np.linalg.solve(r[: self.rank, :-1], r[: self.rank, -1]) / self._column_scales
        return self.pseudo_inverse @ b

    @cached_property
    def pseudo_inverse(self) -> Floats:
        if (self.rank, self.rank) == self.matrix.shape:
            inverse = np.linalg.inv(self._scaled)
        elif self.rank == self.matrix.shape[1]:
            q, r = np.linalg.qr(self._scaled)
            inverse = np.linalg.solve(r, q.T)
        else:
            u, values, vt = self._svd
            inverse = (vt[: self.rank].T / values[: self.rank]) @ u[:, : self.rank].T
        inverse = inverse / self._column_scales[:, None] / self._row_scales
        if self.rank == self.matrix.shape[1]:
            return np.asarray(inverse)
        # The shortest solution in the user's units lies in the space of A's rows.
        space = np.linalg.qr((self._svd[2][: self.rank] * self._column_scales).T)[0]
        return np.asarray(space @ (space.T @ inverse))

    @cached_property
    def inverse_norm(self) -> float:
        return float(np.linalg.norm(self.pseudo_inverse, 2))

    def relations(self) -> dict[int, Floats]:
        """A null vector for each dependent column, with 1 there and 0 at the other dependent ones."""
        columns = self.matrix.shape[1]
        if self.rank == columns:
            return {}
        from scipy.linalg import qr

        null = self._svd[2][self.rank :]
        # The slight tilt breaks ties in favour of later columns, which then read as made from earlier ones.
        dependent = np.sort(qr(null * np.linspace(1, 1.001, columns), mode="r", pivoting=True)[1][: len(null)])
        vectors = np.linalg.solve(null[:, dependent], null)
        values = self._svd[1]
        noise = 10 * (self._rounding + 1e-15) * values[0] / values[self.rank - 1] if self.rank else 0
        vectors[np.abs(vectors) < min(noise, 1e-6)] = 0
        vectors = vectors / self._column_scales * self._column_scales[dependent, None]
        return dict(zip(dependent.tolist(), vectors, strict=True))

    def scaled_condition(self) -> float:
        """With the columns, and only those, at unit length."""
        if (self._row_scales == 1).all():
            return float(self.balanced_values[0] / self.balanced_values[-1])
        scales = lengths(self.matrix, 0)
        if self.rank < len(scales):
            return float(np.linalg.cond(self.matrix / scales))
        return float(np.linalg.norm(self.matrix / scales, 2) * np.linalg.norm(self.pseudo_inverse * scales[:, None], 2))

    def weakest_direction(self) -> Floats:
        """In unit columns: the leading left singular vector of the inverse, by a few steps of the power method."""
        inverse = self.pseudo_inverse * lengths(self.matrix, 0)[:, None]
        inverse /= np.abs(inverse).max()
        direction = inverse[:, np.abs(inverse).sum(axis=0).argmax()]
        for _ in range(10):
            direction = inverse @ (direction @ inverse)
            direction /= np.abs(direction).max()
        return np.asarray(direction)
