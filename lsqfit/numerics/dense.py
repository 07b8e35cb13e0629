"""Ax = b in float64 by LAPACK, for matrices too large for wide arithmetic. Each figure is computed when it is asked."""

from functools import cached_property

import numpy as np

from lsqfit.numerics.rank import directions_beyond_rounding
from lsqfit.numerics.wide import Floats, triangle

_PLAIN_SUFFICES = 1e6  # up to this κ, scaling could save few digits and cannot change the rank


def lengths(matrix: Floats, axis: int) -> Floats:
    """Euclidean lengths that do not overflow; 1 for what is all zero."""
    found = np.sqrt(np.einsum("ij,ij->" + "ji"[axis], matrix, matrix))
    if not ((found > 1e-140) & (found < 1e140)).all():
        found = np.hypot.reduce(matrix, axis=axis, initial=0)
    return np.where(found == 0, 1, found)


def largest_singular(matrix: Floats) -> tuple[float, Floats]:
    """‖M‖₂ and its left singular vector, by Lanczos: on a large matrix, a fraction of the cost of an SVD."""
    size = len(matrix)
    basis = np.zeros((min(size, 1000) + 1, size))
    basis[0] = np.random.default_rng(0).normal(size=size)
    basis[0] /= np.linalg.norm(basis[0])
    scale = float(np.abs(basis[0] @ matrix).max()) or 1.0
    projected, previous = np.zeros((len(basis), len(basis))), 0.0
    for step in range(1, len(basis)):
        vector = matrix @ (basis[step - 1] @ matrix / scale) / scale
        projected[step - 1, :step] = basis[:step] @ vector
        for _ in range(2):
            vector -= (basis[:step] @ vector) @ basis[:step]
        length = np.linalg.norm(vector)
        is_last = step == len(basis) - 1 or not length > 1e-15 * projected[0, 0]
        if step % 8 == 0 or is_last:
            values, vectors = np.linalg.eigh(np.nan_to_num(projected[:step, :step]))
            if is_last or values[-1] - previous <= 1e-14 * previous:
                break
            previous = values[-1]
        basis[step] = vector / length
    return scale * float(np.sqrt(values[-1])), vectors[:, -1] @ basis[:step]


class Dense:
    """`rounding` is the relative error of the entries. Say if the `spectrum` will be wanted: it gives κ for free."""

    def __init__(self, matrix: Floats, rounding: float, *, spectrum: bool) -> None:
        self.matrix, self._rounding = matrix, rounding
        rows, columns = matrix.shape
        self.rank = min(rows, columns)
        self._row_scales: Floats = np.ones(rows)
        self.is_plain = True  # tried first: no scaling, and full rank
        if spectrum or rows != columns:
            self.norm, self.inverse_norm = float(self.singular_values[0]), float(1 / self.singular_values[-1])
        try:
            condition = self.norm * self.inverse_norm
        except np.linalg.LinAlgError:
            condition = np.inf
        if 1 / 2 < condition < min(_PLAIN_SUFFICES, 1e-2 / (rounding or 1e-300)):
            return
        self.is_plain = False
        # Scaling rows changes nothing only if every equation can be met.
        self._rescale(lengths(matrix, 1) if rows <= columns else np.ones(rows))
        self.rank = self._rank()
        if self.rank < rows <= columns:
            self._rescale(np.ones(rows))

    def _rescale(self, row_scales: Floats) -> None:
        self._row_scales = row_scales
        for name in ("_column_scales", "_scaled", "_svd", "_balanced_values", "pseudo_inverse", "inverse_norm"):
            self.__dict__.pop(name, None)

    @cached_property
    def singular_values(self) -> Floats:
        return np.linalg.svd(self.matrix, compute_uv=False)

    @cached_property
    def norm(self) -> float:
        return largest_singular(self.matrix)[0]

    @cached_property
    def inverse_norm(self) -> float:
        return largest_singular(self.pseudo_inverse)[0]

    def solving_condition(self) -> float:
        """κ of the matrix as it is solved, which sets the digits that are lost."""
        if self.is_plain:
            return self.norm * self.inverse_norm
        return float(self._balanced_values[0] / self._balanced_values[self.rank - 1]) if self.rank else 1.0

    @cached_property
    def _column_scales(self) -> Floats:
        return np.ones(self.matrix.shape[1]) if self.is_plain else lengths(self.matrix / self._row_scales[:, None], 0)

    @cached_property
    def _scaled(self) -> Floats:
        return self.matrix if self.is_plain else self.matrix / self._row_scales[:, None] / self._column_scales

    @cached_property
    def _svd(self) -> tuple[Floats, Floats, Floats]:
        return np.linalg.svd(self._scaled, full_matrices=len(self.matrix) < self.matrix.shape[1])

    @cached_property
    def _balanced_values(self) -> Floats:
        return np.linalg.svd(self._scaled, compute_uv=False)

    def _rank(self) -> int:
        if self._balanced_values[-1] > (self._rounding + 1e-15) * np.sqrt(self.matrix.shape[1]):
            return len(self._balanced_values)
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
        if not self.is_plain:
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
