"""Values near the ends of float64, or that span most of it, give the right answer or one clear error."""

import numpy as np
import pytest

import lsqfit
from tests.support import close, codes, estimates, std_errors, table

NOISE = np.random.default_rng(0).normal(size=12)


@pytest.mark.parametrize(("unit", "sigma"), [(1e150, 1e-200), (1e290, 1e-200), (1e-290, 1e200), (1e290, 1e290)])
def test_the_outliers_do_not_depend_on_the_units(unit, sigma, capfd):
    x = np.arange(12.0)
    y = 3 + x + NOISE / 10 + 9 * (x == 4)
    data = {"x": x, "y": y * unit, "s": np.full(12, sigma)}
    fit = lsqfit.fit(data, x="x", y="y", sigma="s", robust=True, errors="classical")
    assert len(fit.discounted) == 1
    assert estimates(fit) == close(np.polyfit(x[x != 4], y[x != 4], 1)[::-1] * unit, digits=9)
    assert capfd.readouterr() == ("", "")


def test_a_fit_that_overflows_says_so():
    x = np.logspace(0, 200, 6)
    with pytest.raises(lsqfit.FitError, match="too large or too small for float64"):
        lsqfit.fit(x=x, y=x**1.5, model="exp", direct=True)


@pytest.mark.parametrize("decades", [40, 70, 150])
@pytest.mark.parametrize("noise", [0, 0.02])
def test_the_largest_rows_alone_make_no_fit_perfect(decades, noise):
    x, factors = np.logspace(0, decades, 12), np.exp(noise * NOISE)
    power = lsqfit.compare(x=x, y=x**1.5 * factors, models="line, power, exp")
    assert (power.best.name, power.chosen_by) == ("power", "score" if noise else "perfect fit")
    assert lsqfit.compare(x=x, y=x**1.5 * factors).chosen_by == "score"
    line = {"x": x, "y": (7 + np.pi * x) * factors}
    assert lsqfit.compare(**line).best.degree == lsqfit.fit(**line, degree="auto").model.degree == 1


@pytest.mark.parametrize(
    ("errors", "y", "reason"),
    [
        ("correlated", [1, 3, 2, 5], "needs 3 more rows than coefficients, and this fit has 2"),
        ("correlated", [f"1.{k * k % 7:020}" for k in range(9)], "float64"),
        ("hc3", [f"1.{k * k % 7:020}" for k in range(9)], "float64"),
    ],
)
@pytest.mark.parametrize("sigma", [None, "1e-30"])
def test_errors_that_cannot_be_given_are_not_passed_off(errors, y, reason, sigma):
    path = table(x=range(len(y)), y=y)
    fit, textbook = (lsqfit.fit(path, errors=kind, sigma=sigma) for kind in (errors, "classical"))
    assert (fit.errors, std_errors(fit)) == ("classical", std_errors(textbook))
    assert reason in fit.warnings[codes(fit).index("errors-classical")].message


@pytest.mark.parametrize("errors", ["hc3", "correlated"])
def test_errors_that_are_given_need_no_warning(errors):
    fit = lsqfit.fit(x=np.arange(12), y=NOISE, errors=errors)
    assert (fit.errors, codes(fit)) == (errors, [])


def test_a_joint_fit_that_overflows_says_so():
    data = {"x": np.arange(12), "y": NOISE * 1e290, "g": [*"ab"] * 6, "s": np.ones(12)}
    with pytest.raises(lsqfit.FitError, match="too large or too small for float64"):
        lsqfit.fit(data, x="x", y="y", sigma="s", by="g", share="slope")


def test_an_open_end_is_none_beside_figures_beyond_float64():
    fit = lsqfit.fit(x=np.arange(4) * 1e290, y=np.array([1, 2, 4, 7]) * 1e-150, sigma="sqrt(fit)", model="exp")
    assert fit.derived[0].low > 0
    assert fit.derived[0].high is None
