"""Ax = b in float64 by LAPACK, for matrices too large for wide arithmetic. Each figure is computed when it is asked."""

from contextlib import suppress
from functools import cached_property

import numpy as np

from lsqfit.numerics.arrays import Floats, triangle
from lsqfit.numerics.norms import largest_singular, lengths
from lsqfit.numerics.rank import directions_beyond_rounding

_PLAIN_SUFFICES = 1e6  # up to this κ, scaling could save few digits and cannot change the rank


class Dense:
    """A matrix, solved with its rows divided by `row_scales` and its columns at unit length.

    Without `row_scales` it is solved as it is, and taken to have full rank. `rounding` is its entries' relative error.
    """

    def __init__(self, matrix: Floats, rounding: float, row_scales: Floats | None, *, spectrum: bool = False) -> None:
        self.matrix, self._rounding, self._is_plain = matrix, rounding, row_scales is None
        self._has_spectrum = spectrum or len(matrix) != matrix.shape[1]
        self._row_scales = np.ones(len(matrix)) if row_scales is None else row_scales
        self._scaled = matrix if row_scales is None else matrix / row_scales[:, None]
        self._column_scales = np.ones(matrix.shape[1]) if self._is_plain else lengths(self._scaled, 0)
        if not self._is_plain:
            self._scaled /= self._column_scales

    @staticmethod
    def of(matrix: Floats, rounding: float, *, spectrum: bool) -> "Dense":
        """Scaled no more than it needs. Say if the `spectrum` will be wanted: it gives the norms for free."""
        rows, columns = matrix.shape
        plain = Dense(matrix, rounding, None, spectrum=spectrum)
        with suppress(np.linalg.LinAlgError):
            if 0.5 < plain.solving_condition() < min(_PLAIN_SUFFICES, 1e-2 / (rounding or 1e-300)):
                return plain
        # Scaling rows changes nothing only if every equation can be met.
        if rows <= columns and (balanced := Dense(matrix, rounding, lengths(matrix, 1))).rank == rows:
            return balanced
        return Dense(matrix, rounding, np.ones(rows))

    @cached_property
    def rank(self) -> int:
        if self._is_plain or self._scaled_values[-1] > (self._rounding + 1e-15) * np.sqrt(self.matrix.shape[1]):
            return int(min(self.matrix.shape))
        return directions_beyond_rounding(*self._svd[1:], self._rounding)

    @cached_property
    def singular_values(self) -> Floats:
        return np.linalg.svd(self.matrix, compute_uv=False)

    @cached_property
    def norm(self) -> float:
        return float(self.singular_values[0]) if self._has_spectrum else largest_singular(self.matrix)[0]

    @cached_property
    def inverse_norm(self) -> float:
        if self._is_plain and self._has_spectrum:
            return float(1 / self.singular_values[-1])
        return largest_singular(self.pseudo_inverse)[0]

    def solving_condition(self) -> float:
        """κ of the matrix as it is solved, which sets the digits that are lost."""
        if self._is_plain:
            return self.norm * self.inverse_norm
        return float(self._scaled_values[0] / self._scaled_values[self.rank - 1]) if self.rank else 1.0

    @cached_property
    def _scaled_values(self) -> Floats:
        return np.linalg.svd(self._scaled, compute_uv=False)

    @cached_property
    def _svd(self) -> tuple[Floats, Floats, Floats]:
        return np.linalg.svd(self._scaled, full_matrices=len(self.matrix) < self.matrix.shape[1])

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
        if not self._is_plain:
            inverse = inverse / self._column_scales[:, None] / self._row_scales
        if self.rank == self.matrix.shape[1]:
            return np.asarray(inverse)
        # The shortest solution in the user's units lies in the space of A's rows.
        space = np.linalg.qr((self._svd[2][: self.rank] * self._column_scales).T)[0]
        return np.asarray(space @ (space.T @ inverse))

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

    def scaled_condition(self) -> tuple[float, Floats | None]:
        """κ with the columns, and only those, at unit length; and the combination of them that is shortest."""
        scales = lengths(self.matrix, 0)
        if self.rank < len(scales):
            return float(np.linalg.cond(self.matrix / scales)), None
        inverse_norm, weakest = largest_singular(self.pseudo_inverse * scales[:, None])
        return largest_singular((self.matrix / scales).T)[0] * inverse_norm, weakest
