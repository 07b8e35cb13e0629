import math

import numpy as np
import pytest

import lsqfit
from tests.support import SAMPLES, close, codes


def test_sse_falls_while_the_cross_validated_error_rises():
    result = lsqfit.compare(SAMPLES / "overfit.csv", degrees="3,5,9,10")
    sses, errors = ([getattr(each, name) for each in result.candidates] for name in ("sse", "cv_rmse"))
    assert (sses, errors) == (sorted(sses, reverse=True), sorted(errors))
    assert result.best.degree == lsqfit.fit(SAMPLES / "overfit.csv", degree="auto").model.degree == 3
    assert result.candidates[-1].bic_corrected is None
    first = result.candidates[0]
    assert first.bic_corrected == close(first.bic + 5 * math.log(12) * (12 / 6 - 1), digits=12)


@pytest.mark.parametrize("model", ["line", "exp"])
def test_leave_one_out_equals_refitting(model):
    x, y = np.loadtxt(SAMPLES / "growth.csv", delimiter=",", skiprows=1).T
    misses = [
        lsqfit.fit(x=np.delete(x, row), y=np.delete(y, row), model=model).predict(x[row])["fit"][0] - y[row]
        for row in range(len(x))
    ]
    (candidate,) = lsqfit.compare(x=x, y=y, models=model).candidates
    assert candidate.cv_rmse == close(np.sqrt(np.mean(np.square(misses))), digits=11)


def test_large_data_is_validated_by_folds():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 1, 200_003)
    y, fold = x**2 + rng.normal(0, 0.1, len(x)), np.arange(len(x)) % 5
    misses = [np.polyval(np.polyfit(x[fold != k], y[fold != k], 2), x[fold == k]) - y[fold == k] for k in range(5)]
    result = lsqfit.compare(x=x, y=y, degrees=range(5))
    assert (result.best.degree, result.cross_validation) == (2, "5 folds")
    assert result.best.cv_rmse == close(np.sqrt(np.mean(np.concatenate(misses) ** 2)), digits=11)


def test_families_compete_in_the_units_of_y():
    result = lsqfit.compare(SAMPLES / "growth.csv", degrees=[2], models="line, exp, power, a*exp(b*hour)")
    assert result.best.name == "exp"
    assert result.candidates[-1].sse < result.best.sse
    assert (codes(result), result.candidates[3].sse) == (["candidate-failed"], None)


def test_the_simplest_perfect_fit_wins():
    x = np.linspace(0, 1, 9)
    assert lsqfit.compare(x=x, y=np.pi * x**2 + 1 / 3).best.degree == 2


@pytest.mark.parametrize("rows", [12, 50])
def test_the_true_degree_is_mostly_found(rows):
    rng, x = np.random.default_rng(rows), np.linspace(-1, 1, rows).round(3)
    degrees = [1, 2, 3, 4] * 15
    found = [
        lsqfit.fit(x=x, y=np.cos(degree * np.arccos(x)) + rng.normal(0, 0.1, rows), degree="auto").model.degree
        for degree in degrees
    ]
    assert np.mean(np.equal(found, degrees)) >= 0.9
