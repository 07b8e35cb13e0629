"""Weights from the fitted curve, as in --sigma 'sqrt(fit)' and --weights 1/fit."""

import numpy as np
import pytest
from scipy.optimize import root
from scipy.stats import poisson

import lsqfit
from tests.support import close, estimates, std_errors, table

T = np.linspace(0, 12, 40)
COUNTS = np.random.default_rng(3).poisson(60 * np.exp(-T / 2.2) + 0.8)


def poisson_optimum(curve, slopes, y, start):
    """Where the derivative of Poisson's log-likelihood is zero, and the errors from its information."""
    found = root(lambda p: slopes(p) @ (y / curve(p) - 1), start, tol=1e-13).x
    return found, np.sqrt(np.diag(np.linalg.inv(slopes(found) / curve(found) @ slopes(found).T)))


def test_a_decay_with_empty_bins_gets_poissons_maximum_likelihood():
    expected, errors = poisson_optimum(
        lambda p: p[0] * np.exp(-T / p[1]) + p[2],
        lambda p: np.array([np.exp(-T / p[1]), p[0] * T / p[1] ** 2 * np.exp(-T / p[1]), np.ones(40)]),
        COUNTS,
        [60, 2.2, 0.8],
    )
    fit = lsqfit.fit(x=T, y=COUNTS, model="decay", sigma="sqrt(fit)", errors="classical")
    assert not COUNTS.all()
    assert (fit.n, estimates(fit), std_errors(fit)) == (40, close(expected, digits=5), close(errors, digits=5))


def test_each_group_of_a_linear_model_is_weighed_by_its_own_curve():
    rng = np.random.default_rng(0)
    ys = [rng.poisson(3 + slope * T) for slope in (2, 30)]
    groups = lsqfit.fit({"x": T, "a": ys[0], "b": ys[1]}, y="a,b", weights="1/fit")
    for each, y in zip(groups.groups, ys, strict=True):
        expected, _ = poisson_optimum(lambda p: p[0] + p[1] * T, lambda _: np.array([T**0, T]), y, [3, y.mean() / 6])
        assert estimates(each.fit) == close(expected, digits=5)


def test_a_saved_model_predicts_the_range_of_a_new_count():
    fit = lsqfit.fit(x=T, y=COUNTS, model="decay", sigma="sqrt(fit)", errors="classical", residuals="rows.csv")
    fit.save("model.json")
    found = lsqfit.load("model.json").predict([4, 9])
    assert found["prediction_low"] == pytest.approx(poisson.ppf(0.025, found["fit"]), abs=1)
    assert found["prediction_high"] == pytest.approx(poisson.ppf(0.975, found["fit"]), abs=1)


def test_an_empty_bin_points_to_the_fitted_curve():
    with pytest.raises(lsqfit.DataError, match=r"--sigma 'sqrt\(fit\)'"):
        lsqfit.fit(table(t=T, counts=COUNTS), model="decay", sigma="sqrt(counts)")


def test_a_column_called_fit_wins():
    data = {"x": [1, 2, 3, 4], "y": [1, 3, 2, 5], "fit": [1, 4, 9, 1]}
    assert estimates(lsqfit.fit(data, sigma="sqrt(fit)")) == estimates(
        lsqfit.fit(x=data["x"], y=data["y"], sigma=[1, 2, 3, 1])
    )


def test_a_curve_below_zero_gives_no_weights():
    with pytest.raises(lsqfit.LsqfitError, match="fitted curve"):
        lsqfit.fit(x=range(8), y=[-3, -2, -1.2, 0.5, 1, 2, 3.3, 4], weights="1/fit")


@pytest.mark.parametrize("groups", [1, 40])
def test_weights_that_tell_a_negative_curve_from_a_positive_one(groups):
    x = np.linspace(0, 10, 30)
    y = x / 2 - 3 + np.exp(x / 4 - 1.5) * np.random.default_rng(0).normal(size=30)
    line = np.polyfit(x, y, 1)
    for _ in range(100):
        line = np.polyfit(x, y, 1, w=np.exp(-np.polyval(line, x) / 2))
    data = {"g": np.repeat(np.arange(groups), 30), "x": np.tile(x, groups), "y": np.tile(y, groups)}
    found = lsqfit.fit(data, x="x", y="y", by="g", sigma="exp(fit/2)", errors="classical").groups[-1].fit
    assert estimates(found) == pytest.approx(line[::-1], abs=1e-6)
