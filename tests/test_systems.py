import re
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.linalg
import scipy.sparse

import lsqfit
from tests.support import SAMPLES, close, codes, inverse, saved


def hilbert(order):
    return [[Fraction(1, i + j + 1) for j in range(order)] for i in range(order)]


@pytest.mark.parametrize(
    ("files", "x"),
    [
        (["touchy.csv", "touchy_b.csv"], (-1, 1)),
        (["touchy.csv", "touchy_b_nudged.csv"], (3, -2)),
        (["touchy_decimals.csv"], (-1, 1)),
    ],
)
def test_square_systems_are_solved_exactly(files, x):
    solution = lsqfit.solve(*(SAMPLES / name for name in files))
    assert (solution.x, solution.kind, solution.residual_norm) == (x, "unique", 0)


def test_an_underconstrained_system_has_a_readable_null_space():
    solution = lsqfit.solve(SAMPLES / "underconstrained.csv")
    assert (solution.x, solution.null_space, solution.kind, solution.consistent) == (
        (12, 4),
        ((1, -3),),
        "minimum-norm",
        True,
    )


def test_least_squares_shows_short_fractions(run):
    report = run("solve", stdin="1,1,1\n1,2,2\n1,3,2\n1,4,2\n1,5,4\n1,7,4\n").stdout
    assert "least-squares solution" in report
    assert "/" in report.split("exactly")[1].split("rank")[0]


@pytest.mark.parametrize(("last", "consistent"), [(24, True), (25, False)])
def test_a_singular_system_says_whether_it_is_consistent(last, consistent):
    solution = lsqfit.solve([[1, 2, 3], [4, 5, 6], [7, 8, 9]], [6, 15, last])
    assert (solution.consistent, solution.null_space, solution.condition_number) == (consistent, ((1, -2, 1),), None)
    assert "c3 = -c1 + 2*c2" in solution.warnings[0].message


@pytest.mark.parametrize(
    ("rows", "columns", "rank"),
    [(6, 4, 4), (3, 7, 3), (6, 5, 2), (60, 60, 60), (200, 130, 130), (50, 130, 50), (140, 130, 90), (20_000, 3, 3)],
)
def test_every_shape_and_size_agrees_with_the_pseudo_inverse(rows, columns, rank):
    rng = np.random.default_rng(rows)
    a, b = rng.normal(size=(rows, rank)) @ rng.normal(size=(rank, columns)), rng.normal(size=rows)
    solution, conditioning, pseudo = lsqfit.solve(a, b), lsqfit.cond(a, inverse=True), np.linalg.pinv(a, 1e-12)
    assert solution.rank == conditioning.rank == rank
    np.testing.assert_allclose(solution.x, pseudo @ b, atol=1e-8 * np.abs(pseudo @ b).max())
    np.testing.assert_allclose(conditioning.inverse, pseudo, atol=1e-8 * np.abs(pseudo).max())
    assert conditioning.singular_values[:rank] == close(scipy.linalg.svdvals(a)[:rank], digits=9)
    assert len(solution.null_space) == columns - rank
    assert all(np.abs(a @ vector).max() < 1e-9 * np.abs(vector).max() for vector in solution.null_space)
    if rank == min(rows, columns):
        for name, order in {"1": 1, "2": 2, "inf": np.inf, "fro": "fro"}.items():
            assert conditioning.condition_numbers[name] == close(
                np.linalg.norm(a, order) * np.linalg.norm(pseudo, order), digits=8
            )
        assert conditioning.scaled_condition_number == close(np.linalg.cond(a / np.linalg.norm(a, axis=0)), digits=8)
        assert solution.condition_number == close(conditioning.condition_number, digits=8)


@pytest.mark.parametrize("order", [20, 45])
def test_condition_numbers_stay_right_past_1e16(order):
    result = lsqfit.cond(hilbert(order), norm=1)
    norms = [max(sum(map(abs, row)) for row in matrix) for matrix in (hilbert(order), inverse(hilbert(order)))]
    assert (result.condition_number, result.rank) == (float(norms[0] * norms[1]), order)
    assert sum(result.singular_values) == close(sum(1 / (2 * k + 1) for k in range(order)), digits=13)
    assert order != 20 or result.condition_numbers["2"] == close(2.4521565858153e28, digits=13)


@pytest.mark.parametrize("order", [14, 150])
def test_rounding_noise_is_never_given_as_a_condition_number(order):
    result = lsqfit.cond(scipy.linalg.hilbert(order))
    assert result.condition_number is None
    assert 1e11 < result.condition_at_least < 1e16
    assert "at least" in repr(result)


@pytest.mark.parametrize("size", [3, 130])
@pytest.mark.parametrize("axis", [0, 1])
def test_units_alone_are_no_reason_to_warn(size, axis):
    a = (np.random.default_rng(0).normal(size=(size, size)) + 20 * np.eye(size)) * np.expand_dims(
        np.geomspace(1, 1e30, size), axis
    )
    result = lsqfit.cond(a)
    assert (result.verdict, result.rank, result.warnings) == ("badly scaled", size, ())
    assert 1e29 < result.condition_number < 1e32


def test_nearly_dependent_columns_are_named():
    result = lsqfit.cond(saved("a,b,c\n1,5,1.00001\n2,-3,2\n3,1,3.00002\n4,0,4\n"))
    assert "Columns a and c are nearly dependent" in result.explanation
    assert lsqfit.cond("data.csv", rank_tolerance=1e-4).rank == 2


def test_methods_lose_the_digits_that_conditioning_predicts():
    """κ is 1e6. Luck can spare a small system of round numbers, but not twenty unknowns with all their digits."""
    rng = np.random.default_rng(0)
    left, right = np.linalg.qr(rng.normal(size=(2, 20, 20)))[0]
    a = left * np.geomspace(1, 1e-6, 20) @ right
    solution = lsqfit.solve(a, a @ rng.normal(size=20), methods=True)
    digits = {(each.method, each.precision): each.correct_digits for each in solution.methods}
    assert digits["QR", "float32"] < 4
    assert digits["normal equations", "float64"] < 7
    assert digits["QR", "float64"] > 9


def test_matrix_files():
    a = np.array([[2.0, 0], [0.1, 8]])
    np.save("a.npy", a)
    scipy.io.mmwrite("a.mtx", scipy.sparse.coo_array(a))
    expected = lsqfit.cond(a).condition_number
    for path in ("a.npy", "a.mtx", saved(",p,q\nr1,2,0\nr2,1/10,8\n"), saved(Path("a.mtx").read_bytes(), "unnamed")):
        assert lsqfit.cond(path).condition_number == expected


@pytest.mark.parametrize("symmetry", ["general", "symmetric", "skew-symmetric"])
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.coo_array])
def test_matrix_market_layouts(form, symmetry):
    a = np.random.default_rng(0).normal(size=(4, 4)).round(3)
    a = {"general": a, "symmetric": a + a.T, "skew-symmetric": a - a.T}[symmetry]
    scipy.io.mmwrite("a.mtx", form(a), symmetry=symmetry)
    assert lsqfit.solve("a.mtx", [1, 2, 3, 4]).x == close(np.linalg.solve(a, [1, 2, 3, 4]), digits=11)


def test_fortran_exponents_in_matrix_market():
    assert lsqfit.solve(saved("%%MatrixMarket matrix array real general\n1 2\n1.0D+03\n2.0D+00 ")).x == (0.002,)


@pytest.mark.parametrize("size", [3, 130])
def test_the_zero_matrix(size):
    result = lsqfit.cond(np.zeros((size, size)))
    assert (result.rank, result.matrix_norm, result.condition_number) == (0, 0, None)


def test_a_square_table_without_b_is_warned_of():
    assert "b-from-last-column" in codes(lsqfit.solve(SAMPLES / "touchy.csv"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,2\n3,\n5,6\n", "line 2, column 'c2': a value is missing"),
        ("1,2\n,\n5,6\n", "line 2"),
        ("1 2\n3\n5 6\n", "line 2 has 1 value"),
        ("1,2,9\n3,4\n5,6\n", "line 1 has 3 values"),
        ("1+2i,2\n3+1i,4\n", "line 1"),
        ("1,2\n####,4\n5,6\n", "line 2"),
        ("1,2\n3,4\nTotal,6\n", "line 3"),
        ("1,2\n3,4\n", "2 rows, but b .* has 3 values"),
        ("%%MatrixMarket matrix coordinate real general\n1000000000 1000000000 1\n1 1 1\n", "too large"),
        ("%%MatrixMarket matrix coordinate real general\n2 2 2\n1 1 1\n", "Matrix Market"),
    ],
)
def test_no_row_is_ever_dropped(text, message):
    with pytest.raises(lsqfit.DataError, match=message):
        lsqfit.solve(saved(text), [1, 2, 3])


def test_pickles_in_npy_files_are_not_loaded():
    np.save("a.npy", np.array([[1, None]], object))
    with pytest.raises(lsqfit.DataError, match="cannot be read"):
        lsqfit.cond("a.npy")


def growing_pivots(size):
    """Wilkinson's matrix: well conditioned, yet elimination doubles its last column at every step."""
    matrix = np.eye(size) - np.tril(np.ones((size, size)), -1)
    matrix[:, -1] = 1
    return matrix


@pytest.mark.parametrize("size", [60, 260, 1100])
def test_pivot_growth_costs_no_digits(size):
    a, x = growing_pivots(size), np.random.default_rng(0).uniform(1, 2, size)
    a[:, -1] *= x
    solution = lsqfit.solve(a, a @ x)
    assert solution.x == close(x, digits=10)
    assert solution.condition_number == close(np.linalg.cond(a), digits=9)


def badly_scaled(rows, columns, trouble):
    """[A b], in decimals that float64 and exact arithmetic read alike."""
    rng = np.random.default_rng(rows)
    digits, exponents = rng.integers(-999, 999, (rows, columns + 1)), np.zeros((rows, columns + 1), int)
    if "dependent" in trouble:
        digits[:, :3] = digits[:, 3:6] + digits[:, 6:9]
    if "units" in trouble:
        exponents[:, :-1] += rng.integers(-10, 10, columns)
    if "graded" in trouble:
        exponents += rng.integers(-10, 10, (rows, 1))
    if "heavy" in trouble:
        exponents[rng.choice(rows, 2)] += 20
    return np.char.add(np.char.add(digits.astype(str), "e"), exponents.astype(str)).astype(float)


@pytest.mark.parametrize("trouble", ["none", "units", "graded", "heavy", "units graded", "units dependent"])
@pytest.mark.parametrize(("rows", "columns"), [(45, 45), (90, 43), (42, 60), (3100, 10)])
def test_float64_prints_only_digits_that_are_right(rows, columns, trouble, monkeypatch):
    monkeypatch.setattr("lsqfit.systems.engines._QUICK_COLUMNS", 0)  # as for a matrix too large to redo exactly
    system = badly_scaled(rows, columns, trouble)
    rounded, exact = lsqfit.solve(system), lsqfit.solve(system, exact=True)
    assert (rounded.arithmetic, rounded.rank, rounded.kind) == ("float64", exact.rank, exact.kind)
    assert np.median(rounded.x_digits) >= 8
    for value, digits, expected in zip(rounded.x, rounded.x_digits, exact.x, strict=True):
        assert not digits or value == close(expected, digits=min(13, digits))
    assert rounded.residual_norm == close(exact.residual_norm, digits=7)
    if exact.condition_number:
        assert rounded.condition_number == close(exact.condition_number, digits=min(10, rounded.sure_digits))


def test_an_unknown_that_is_lost_in_rounding_shows_no_digits():
    a = np.random.default_rng(0).integers(-9, 9, (250, 250))
    report = repr(lsqfit.solve(a, a[:, 1:].sum(axis=1)))
    assert [line.split()[1] for line in report.splitlines() if line.startswith(("x1 ", "x2 "))] == ["~0", "1"]


@pytest.mark.parametrize(("size", "arithmetic", "warned"), [(130, "exact", False), (510, "float64", True)])
def test_float64_gives_way_or_warns_when_it_keeps_few_digits(size, arithmetic, warned):
    a = np.eye(size)
    a[:2, :2] = [[1e11, 1e11], [1e11, 1e11 + 1]]
    solution = lsqfit.solve(a, np.arange(size) % 2)
    assert (solution.arithmetic, "few-digits" in codes(solution)) == (arithmetic, warned)


@pytest.mark.parametrize("size", [3, 50])
def test_the_verdict_gives_the_growth_that_an_error_can_reach(size):
    rng = np.random.default_rng(0)
    a = np.linalg.qr(rng.normal(size=(size, size)))[0]
    a[:, 2] = a[:, 0] + a[:, 2] / 1000
    u = np.linalg.svd(a)[0]
    result, nudged = (lsqfit.solve(a, u[:, 0] + change * u[:, -1]) for change in (0, 1e-4))
    reached = np.linalg.norm(np.subtract(nudged.x, result.x)) / np.linalg.norm(result.x) / 1e-4
    assert result.error_growth == close(reached, digits=6)
    assert (result.verdict, sorted(result.sensitive_columns)) == ("fine", ["c1", "c3"])
    assert "can grow up to 2,001 times on its way to x, most of all in columns c" in result.explanation


def test_a_tall_matrix_is_redone_exactly_if_float64_keeps_few_digits():
    powers = np.vander(np.tile(np.arange(1000, 1030), 500), 5)
    solution = lsqfit.solve(powers, powers.sum(axis=1))
    assert (solution.x, solution.arithmetic) == ((1, 1, 1, 1, 1), "exact")


def test_the_verdict_counts_the_residual_of_a_least_squares_problem():
    a, b = np.array([[1, 0], [0, 0.01], [0, 0]]), [1, 0, 1]
    result, nudged = lsqfit.solve(a, b), lsqfit.solve(a + np.array([[0, 0], [0, 0], [0, 1e-8]]), b)
    assert result.condition_number == close(100, digits=12)
    assert 0.98 * result.error_growth < nudged.x[1] / 1e-8 < result.error_growth


@pytest.mark.parametrize("shape", [(41, 50), (60, 50)])
def test_float64_solves_dependent_rows_in_very_different_units(shape, monkeypatch):
    monkeypatch.setattr("lsqfit.systems.engines._needs_exact", lambda *_: False)  # as for over 500 columns
    rng = np.random.default_rng(0)
    a, b = rng.integers(-999, 999, shape).astype(float), rng.integers(-999, 999, shape[0]).astype(float)
    a[38:] = a[: shape[0] - 38] + a[3 : shape[0] - 35]
    units = 10.0 ** rng.integers(0, 11, shape[0]) * np.where(np.isin(np.arange(shape[0]), [0, 3, 38]), 1e9, 1)
    a, b = ([[float(f"{value:.5g}") for value in row] for row in each * units[:, None]] for each in (a, b[:, None]))
    found, exact = lsqfit.solve(a, b), lsqfit.solve(a, b, exact=True)
    assert (found.arithmetic, found.rank) == ("float64", 38)
    assert found.residual_norm == close(exact.residual_norm, digits=7)
    assert found.x == pytest.approx(exact.x, abs=1e-7 * np.abs(exact.x).max())


MARKET = "%%MatrixMarket matrix coordinate {}\n{}\n"


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        ([[1, 2], [3]], "rows of different lengths"),
        (np.ones((2, 2, 2)), "must be a matrix of real numbers"),
        (MARKET.format("complex general", "1 1 0"), "must describe a real matrix"),
        (MARKET.format("real symmetric", "1 2 0"), "must be square"),
        ("1,2\n3," + "9" * 350 + "/1\n", "outside the range"),
    ],
    ids=range(5),
)
def test_what_is_no_matrix_is_refused_with_the_cause(matrix, message):
    with pytest.raises(lsqfit.DataError, match=message):
        lsqfit.cond(saved(matrix) if isinstance(matrix, str) else matrix)


def test_b_must_be_a_vector():
    with pytest.raises(lsqfit.DataError, match="one row or one column"):
        lsqfit.solve(np.eye(2), np.eye(2))


def test_a_sparse_matrix_and_an_empty_one():
    assert lsqfit.solve(scipy.sparse.eye(2).tocsr(), [3, 4], jobs=1).x == (3, 4)
    assert lsqfit.cond(saved(MARKET.format("real general", "2 2 0"))).rank == 0


def test_a_tall_singular_system_in_float64_has_the_solution_of_least_norm():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(1500, 50)), rng.normal(size=1500)
    a[:, -1] = a[:, 0] - a[:, 1]
    solution = lsqfit.solve(a, b)
    assert (solution.rank, solution.arithmetic) == (49, "float64")
    assert solution.x == close(np.linalg.lstsq(a, b)[0], digits=8)


@pytest.mark.parametrize("columns", [20, 50])
def test_a_system_too_large_to_hold_is_streamed(columns, monkeypatch):
    monkeypatch.setattr("lsqfit.systems.engines._STREAMED_FROM_ENTRIES", 35_000)
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2000, columns)), rng.normal(size=2000)
    assert lsqfit.solve(a, b).x == close(np.linalg.lstsq(a, b)[0], digits=9)


def test_singular_values_that_span_more_than_float64_does():
    assert lsqfit.cond(np.diag([1e200, 1, 1e-200])).singular_values == close([1e200, 1, 1e-200], digits=14)


def test_a_method_that_breaks_down_has_no_digits():
    first, *_ = lsqfit.solve(np.eye(2) * 1e30, [1, 2], methods=True).methods
    assert tuple(first) == ("normal equations", "float32", None, 0)


def test_a_masked_entry_of_a_row_is_a_hole():
    with pytest.raises(lsqfit.DataError, match=r"row 1.*missing"):
        lsqfit.cond([np.ma.array([1, 2], mask=[False, True]), np.ma.array([3, 4])])


@pytest.mark.parametrize("shape", [(9000, 8), (1500, 60)], ids=["Gram", "dense"])
@pytest.mark.parametrize("noise", [1e-3, 1e-10, 1e-12])
def test_a_small_residual_is_printed_with_only_its_sure_digits(shape, noise):
    rng = np.random.default_rng(0)
    a = rng.normal(size=shape)
    b = a @ rng.normal(size=shape[1]) + noise * rng.normal(size=len(a))
    result, exact = lsqfit.solve(a, b), lsqfit.solve(a, b, exact=True).residual_norm
    printed = Decimal(re.search(r"b‖ +(\S+)", str(result))[1])
    assert result.arithmetic == "float64"
    assert abs(float(printed) - exact) <= 10.0 ** printed.as_tuple().exponent


def test_the_units_of_a_wide_systems_rows_are_no_reason_to_warn():
    result = lsqfit.solve([[1e6, 2e6, 3e6], [1, -1, 1]], [6e6, 1])
    assert (result.verdict, result.warnings) == ("badly scaled", ())


@pytest.mark.parametrize("columns", [2, 130])
def test_a_rank_tolerance_that_keeps_the_rank_excuses_no_residual(columns):
    a, b = np.vstack([np.eye(columns), np.eye(columns)]), np.repeat([1, 1.001], columns)
    assert lsqfit.solve(a, b, rank_tolerance=1e-3).kind == "least-squares"


def test_a_null_vector_may_pass_the_range_of_float64():
    assert lsqfit.solve([[1e-200, 1e200]], [1]).x[1] == close(1e-200, digits=14)


def test_a_bar_before_b_does_not_turn_a_row_into_one_number():
    with pytest.raises(lsqfit.DataError, match=r"line 1.*'\|' is not a number"):
        lsqfit.solve(saved("600 800 | 200\n300 100 | 500\n"))


def test_an_error_in_b_suggests_no_option_that_reaches_only_a():
    with pytest.raises(lsqfit.DataError, match=r"b.csv, line 1.*nothing but the vector") as caught:
        lsqfit.solve(saved("2,1\n1,3\n"), saved("1,2\n3\n4\n", "b.csv"))
    assert "--skip" not in str(caught.value)


@pytest.mark.parametrize("check", ["1,2 1,1", "1,2;1,1"])
def test_a_checked_solution_may_have_decimal_commas(check):
    assert lsqfit.solve(saved("2;1;3,5\n1;3;4,5\n"), decimal=",", check=check).check_error == 0
