"""A long non-linear fit searches on a sample, and gives the answer of all its rows."""

import numpy as np
import pytest
from scipy.optimize import least_squares

import lsqfit
from tests.support import close, estimates, std_errors

ROWS = 600_000
X = np.linspace(0, 10, ROWS)
NOISE = np.random.default_rng(0).normal(0, 0.1, ROWS)


def test_estimates_and_errors_are_those_of_all_rows():
    sigma = 1 + X / 5
    y = 5 * np.exp(-X / 2) + NOISE * sigma

    def jacobian(values):
        decay = np.exp(-values[1] * X) / sigma
        return np.column_stack([decay, -values[0] * X * decay])

    best = least_squares(lambda p: (p[0] * np.exp(-p[1] * X) - y) / sigma, [5, 0.5], jacobian, xtol=1e-14, ftol=None)
    fit = lsqfit.fit({"x": X, "y": y, "s": sigma}, y="y", sigma="s", model="a*exp(-k*x)", errors="classical")
    assert (fit.n, fit.sse, estimates(fit)) == (ROWS, close(2 * best.cost, digits=11), close(best.x, digits=9))
    assert std_errors(fit) == close(np.sqrt(np.linalg.inv(best.jac.T @ best.jac).diagonal()), digits=8)


@pytest.mark.parametrize(("step", "intervals"), [(1, "linearised"), (100, "profile")])
def test_the_result_says_which_intervals_it_has(step, intervals):
    fit = lsqfit.fit(x=X[::step], y=(5 * np.exp(-X / 2) + NOISE)[::step], model="a*exp(-k*x)")
    assert fit.model.intervals == intervals


def test_a_peak_of_a_few_rows_is_not_lost_in_the_sample():
    y = 9 * np.exp(-(((X - 7.1) / 4e-5) ** 2)) + NOISE
    fit = lsqfit.fit(x=X, y=y, model="a*exp(-((x-m)/w)^2)", errors="classical")
    assert estimates(fit) == close([9, 7.1, 4e-5], digits=1.5)


def test_the_one_undefined_row_is_named():
    x = X - X[123_456]
    with pytest.raises(lsqfit.DataError, match=r"123,?45[67].*0/0"):
        lsqfit.fit(x=x, y=np.sinc(x) + NOISE, model="a*sin(k*x)/(k*x)")


def test_a_formula_that_is_undefined_everywhere_is_blamed_and_not_the_rows():
    with pytest.raises(lsqfit.FitError, match="formula is undefined"):
        lsqfit.fit(x=X, y=NOISE, model="a*sqrt(-1 - exp(b)*x^2)")


def test_the_ends_of_the_range_are_not_lost_in_the_sample():
    fit = lsqfit.fit(x=X[1:-4], y=(5 * np.exp(-X) + NOISE)[1:-4], model="a*exp(-k*x)", errors="classical")
    assert list(fit.predict([X[0], X[1], X[-5], X[-4]])["extrapolated"]) == [True, False, False, True]
