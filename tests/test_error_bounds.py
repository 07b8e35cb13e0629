import numpy as np
import pytest

import lsqfit
from tests.support import SAMPLES, close, codes

ORDERS = {"1": (1, 1), "2": (2, 2), "inf": (np.inf, np.inf), "fro": ("fro", 2)}  # for matrices, and for vectors


@pytest.mark.parametrize("norm", ORDERS)
@pytest.mark.parametrize("seed", range(12))
def test_no_perturbation_breaks_a_bound(seed, norm):
    rng, (for_matrix, for_vector) = np.random.default_rng(seed), ORDERS[norm]
    columns = rng.integers(1, 5)
    u, _, vt = np.linalg.svd(rng.normal(size=(columns + seed % 2 * 3, columns)), full_matrices=False)
    a, b = u * np.geomspace(1, 10 ** -rng.uniform(0, 3), columns) @ vt, rng.normal(size=len(u))
    x = np.linalg.lstsq(a, b)[0]
    wrong = x + rng.normal(0, 1e-3, columns)
    solution = lsqfit.solve(a, b, norm=norm, b_error=1e-3, a_error=1e-5, check=wrong)

    def error(other):
        return np.linalg.norm(other - x, for_vector) / np.linalg.norm(x, for_vector) * (1 - 1e-7)

    assert error(wrong) <= solution.check_error <= solution.bounds.residual * (1 + 1e-9)
    assert solution.check_error == close(error(wrong), digits=6)
    assert (solution.bounds.a_error is None) == (len(u) > columns and norm in ("1", "inf"))
    # The weakest direction and the residual are where the bounds come closest to breaking.
    for direction in [u[:, -1], b - a @ x + 1e-9, *rng.normal(size=(20, len(b)))]:
        change = direction * 1e-3 * np.linalg.norm(b, for_vector) / np.linalg.norm(direction, for_vector)
        assert error(np.linalg.lstsq(a, b + change)[0]) <= solution.bounds.b_error
        for across in (vt[-1], -x, rng.normal(size=columns)):
            change = np.outer(direction, across)
            change *= 1e-5 * np.linalg.norm(a, for_matrix) / np.linalg.norm(change, for_matrix)
            assert error(np.linalg.lstsq(a + change, b)[0]) <= (solution.bounds.a_error or np.inf)


def test_the_textbook_figures():
    result = lsqfit.cond(SAMPLES / "touchy.csv", norm=1, b_error=1e-9, a_error=1e-8)
    assert (result.condition_number, result.matrix_norm, result.inverse_norm) == (7140656.015, 40802, 175.0075)
    assert result.bounds[:2] == close((0.007140656015, 0.07140656015 / (1 - 0.07140656015)), digits=14)


@pytest.mark.parametrize(
    "matrix", [[[600, 800], [30001, 40002]], [[1, 2], [2, 4]], [[1, 0], [0, 1], [1, 1]], [[30, 10]]]
)
def test_a_warning_stands_where_no_bound_holds(matrix):
    result = lsqfit.cond(matrix, a_error=1e-3)
    assert result.bounds.a_error is None
    assert "no-bound" in codes(result)
