import numpy as np
import pytest

import lsqfit
from tests.support import close, estimates

CURVES = {
    "line": lambda x: 1 + 2 * x,
    "exp": lambda x: 30 * np.exp(x / 5),
    "gaussian": lambda x: 1 + 9 * np.exp(-((x - 6) ** 2)),
}


@pytest.mark.parametrize("rows", [40, 9000])
@pytest.mark.parametrize("model", CURVES)
def test_outliers_are_listed_and_the_rest_is_fitted_plainly(model, rows):
    x = np.linspace(0, 10, rows)
    y = CURVES[model](x) + np.random.default_rng(0).normal(0, 0.05, rows) * (
        CURVES[model](x) / 50 if model == "exp" else 1
    )
    bad = [0, 9, 10, 30]
    y[bad] += [20, 15, 9.9e37, 40]
    fit = lsqfit.fit(x=x, y=y, model=model, robust=True)
    assert [each.line - 1 for each in fit.discounted] == bad
    assert estimates(fit) == close(
        estimates(lsqfit.fit(x=np.delete(x, bad), y=np.delete(y, bad), model=model)), digits=7
    )


@pytest.mark.parametrize("seed", range(4))
def test_a_narrow_peak_is_not_taken_for_outliers(seed):
    rng, x = np.random.default_rng(seed), np.linspace(0, 10, 60)
    y, bad = 5 * np.exp(-((x - 4) ** 2) / 0.2) + rng.normal(0, 0.05, 60), [2, 10, 19, 42, 44]
    y[bad] += rng.uniform(2, 8, 5)
    assert [each.line - 1 for each in lsqfit.fit(x=x, y=y, model="gaussian", robust=True).discounted] == bad


def test_a_far_cluster_cannot_pull_the_line_to_itself():
    rng = np.random.default_rng(1)
    x = np.array([*rng.uniform(0, 10, 30), *rng.uniform(50, 52, 6)])
    y = np.where(x < 20, 2 * x, 0) + rng.normal(0, 0.2, 36)
    assert [each.line for each in lsqfit.fit(x=x, y=y, robust=True).discounted] == list(range(31, 37))


@pytest.mark.parametrize("rows", [8, 30])
def test_clean_data_seldom_loses_a_row(rows):
    rng, x = np.random.default_rng(rows), np.arange(rows)
    assert sum(bool(lsqfit.fit(x=x, y=x + rng.normal(size=rows), robust=True).discounted) for _ in range(60)) <= 3
