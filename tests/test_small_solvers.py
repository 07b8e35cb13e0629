"""The float64 tools that searches and checks share: least squares, bases, roots, and equations for many groups."""

import numpy as np
import pytest
from scipy import optimize

from lsqfit.expressions.tree import constant, leaves, parameter, substituted
from lsqfit.expressions.write import write
from lsqfit.linalg.reduce import float_gram, float_gram_with_residuals
from lsqfit.linalg.roots import bracketed_roots, first_crossings
from lsqfit.linalg.small import (
    bounds_reached,
    condensed,
    eigensystems,
    least_squares,
    orthonormal_basis,
    solve_normal,
    symmetric_power,
)
from lsqfit.model.equation import formula_equations
from lsqfit.model.named import written


def mixed_stack():
    """Plain columns, ones in wild units, nearly dependent ones, dependent ones, a zero column, and a NaN."""
    columns = np.random.default_rng(0).normal(size=(6, 3, 20))
    columns[1] *= np.array([1e-200, 1, 1e200])[:, None]
    columns[2, 2] = columns[2, 0] + 1e-7 * columns[2, 2]
    columns[3, 2] = columns[3, 0] - columns[3, 1]
    columns[4, 1] = 0
    columns[5, 0, 0] = np.nan
    return columns


def test_least_squares_solves_each_problem_of_a_stack_as_it_would_alone(capfd):
    columns, truth = mixed_stack(), np.tile([1.0, 2.0, 3.0], (6, 1))
    truth[1] *= [1e200, 1, 1e-200]
    target = np.einsum("gp,gpn->gn", truth, columns)
    found = least_squares(columns, target)
    np.testing.assert_allclose(found[:3], truth[:3], rtol=1e-7)
    np.testing.assert_allclose(np.einsum("gp,gpn->gn", found, columns)[:5], target[:5], atol=1e-12)
    assert found[4, 1] == pytest.approx(0, abs=1e-14)
    assert np.isnan(found[5]).all()
    np.testing.assert_allclose(list(map(least_squares, columns, target)), found, rtol=1e-7, atol=1e-14)
    assert capfd.readouterr() == ("", "")


def test_an_orthonormal_basis_spans_the_columns_and_counts_their_rank():
    columns = mixed_stack()
    bases = orthonormal_basis(columns)
    np.testing.assert_allclose((bases[:5] ** 2).sum(axis=(1, 2)), [3, 3, 3, 2, 2])
    for own, basis in zip(columns[[0, 2, 3, 4]], bases[[0, 2, 3, 4]], strict=True):
        np.testing.assert_allclose(own @ basis.T @ basis, own, atol=1e-12)
    assert np.isnan(bases[5]).all()
    assert (orthonormal_basis(columns[0, :, :2]) ** 2).sum() == pytest.approx(2)


def test_powers_of_a_singular_matrix_leave_its_null_space_alone():
    products = mixed_stack()[3] @ mixed_stack()[3].T
    root = symmetric_power(products, -0.5)
    np.testing.assert_allclose(root @ root, np.linalg.pinv(products, rtol=1e-10), atol=1e-14)
    assert symmetric_power(np.array([[1e-16]]), -0.5, size=1) == 0


def test_roots_are_found_to_the_last_digit():
    squares = np.array([2.0, 9.0, 1e-6])
    roots = bracketed_roots(lambda x, which: x * x - squares[which], np.zeros(3), np.full(3, 3.0))
    np.testing.assert_allclose(roots, np.sqrt(squares), rtol=1e-15)


def test_a_search_outwards_finds_the_crossing_or_nothing():
    levels = np.array([0.5, 0.5, 2, 0.9, -1])

    def excess(x, which):
        return np.where((which == 3) & (x > 1.6), np.nan, np.tanh(np.abs(x))) - levels[which]

    stride = np.array([0.01, -5, 1, 9, 1])
    found = first_crossings(excess, np.zeros(5), -levels, stride)
    np.testing.assert_allclose(found, [np.arctanh(0.5), -np.arctanh(0.5), np.nan, np.arctanh(0.9), 0])


@pytest.mark.parametrize("degree", [None, 1, 3])
def test_a_block_gives_the_residuals_of_its_own_fit(degree):
    x, y, sqrt_weights = np.random.default_rng(1).uniform(1, 900, (3, 5000))
    gram, residuals = float_gram_with_residuals([x, y], sqrt_weights, degree)
    curve = np.polynomial.Polynomial.fit(x, y, degree or 1, w=sqrt_weights)
    np.testing.assert_allclose(residuals, sqrt_weights * (y - curve(x)), atol=1e-6)
    if degree is None:
        assert gram.products == float_gram([x, y], sqrt_weights).products


@pytest.mark.parametrize("text", ["4pl", "a*(x - 2) - b*`{c}` + x^c", "-a/(b + x) - (c*x + a)", "gaussian+line"])
def test_equations_of_many_groups_read_as_each_would_alone(text):
    formula = written(text, ["{c}"]).formula
    names = leaves("parameter", formula)
    values = np.random.default_rng(2).choice([0, 1, -1, 2.5, -3e-9, 1.0000001], (300, len(names)))
    alone = [
        write(substituted(formula, {parameter(name): constant(each, 6) for name, each in zip(names, row, strict=True)}))
        for row in values.tolist()
    ]
    assert formula_equations(formula, names, values, np.full(values.shape, 6)) == alone


@pytest.mark.parametrize("gap", [1, 1e-2, 1e-7])
def test_condensed_columns_keep_even_their_smallest_singular_value(gap):
    first, second, third = np.random.default_rng(0).normal(size=(3, 5000))
    columns = np.array([first, first + gap * second, third * 1e6])
    sizes = np.linalg.norm(columns, axis=1)
    ours, theirs = (np.linalg.svdvals(each / sizes) for each in (condensed(columns), columns.T))
    assert ours == pytest.approx(theirs, rel=1e-7)


@pytest.mark.parametrize("count", [2, 4, 6])
def test_many_normal_equations_are_solved_as_each_is_alone(count):
    rng = np.random.default_rng(count)
    columns, targets = rng.normal(size=(300, count, 20)), rng.normal(size=(300, count, 2))
    columns /= np.linalg.norm(columns, axis=2, keepdims=True)
    products = columns @ columns.mT
    assert solve_normal(products.copy(), targets) == pytest.approx(np.linalg.solve(products, targets), rel=1e-9)


def test_many_eigensystems_of_size_two():
    matrices = np.random.default_rng(0).normal(size=(300, 2, 2))
    matrices = np.concatenate([matrices @ matrices.mT, [np.eye(2), np.ones((2, 2)), np.diag([1.0, 3.0])]])
    values, vectors = eigensystems(matrices)
    assert values == pytest.approx(np.linalg.eigvalsh(matrices), abs=1e-13)
    assert (vectors * values[:, None]) @ vectors.mT == pytest.approx(matrices, abs=1e-13)
    assert vectors @ vectors.mT == pytest.approx(np.broadcast_to(np.eye(2), matrices.shape), abs=1e-15)


@pytest.mark.parametrize("count", [1, 3, 8])
def test_the_bounds_that_are_reached_are_those_of_scipy(count):
    rng = np.random.default_rng(count)
    columns = rng.normal(size=(250, 1, 20)) + 0.1 * rng.normal(size=(250, count, 20))
    columns /= np.linalg.norm(columns, axis=2, keepdims=True)
    targets, low, high = rng.normal(size=(250, 20)), np.zeros(count), np.resize([1, np.inf], count)
    is_low, is_high = bounds_reached(columns, targets, low, high)
    expected = [
        optimize.lsq_linear(a.T, b, (low, high), "bvls").active_mask for a, b in zip(columns, targets, strict=True)
    ]
    assert (is_high * 1 - is_low == expected).all()
