"""Categories, splines and surfaces are fits like any other: each goes with the other options."""

import csv

import numpy as np
import pytest

import lsqfit
from tests.support import close, estimates, table

ROWS = 60
RANDOM = np.random.default_rng(3)
U, V = RANDOM.uniform(1, 5, (2, ROWS)).round(2)
DATA = {"u": U, "v": V, "lot": np.array(["a", "b", "c"] * 20), "k": np.array([2, 10] * 30)}
DATA |= {"half": np.repeat(["p", "q"], 30), "y": (10 + U + RANDOM.normal(0, 0.2, ROWS)).round(3)}
MODELS = {
    "category": {"basis": "u, lot, u*lot"},
    "category alone": {"x": "lot"},
    "factor": {"x": "u,factor(k)"},
    "spline": {"x": "u", "model": "spline", "knots": 4},
    "surface": {"x": "u,v", "degree": 2},
}


@pytest.fixture(params=MODELS)
def fitted(request):
    return lambda data=DATA, **keywords: lsqfit.fit(data, **MODELS[request.param], **{"y": "y", **keywords})


def rows(chosen):
    return {name: values[chosen] for name, values in DATA.items()}


def test_a_whole_weight_is_a_repeated_row(fitted):
    counts = 1 + np.arange(ROWS) % 4
    repeated = rows(np.repeat(np.arange(ROWS), counts))
    assert estimates(fitted(DATA | {"w": counts}, weights="w")) == close(estimates(fitted(repeated)), digits=11)


def test_a_group_or_a_condition_gives_the_fit_of_its_rows_alone(fitted):
    alone = estimates(fitted(rows(slice(30))))
    assert estimates(fitted(by="half").groups[0]) == alone
    assert estimates(fitted(where='half == "p"')) == alone


def test_each_of_several_y_gets_its_own_fit(fitted):
    first, second = fitted(DATA | {"twice": 2 * DATA["y"]}, y="y,twice").groups
    assert estimates(second) == close(2 * np.array(estimates(first)), digits=13)


def test_groups_that_share_everything_are_one_fit(fitted):
    shared = fitted(by="half", share="all").shared
    assert [each.estimate for each in shared] == close(estimates(fitted()), digits=12)


def test_a_robust_fit_is_the_fit_without_the_outlier(fitted):
    fit = fitted(DATA | {"y": DATA["y"] + 50 * (np.arange(ROWS) == 7)}, robust=True)
    assert [each.line for each in fit.discounted] == [8]
    assert estimates(fit) == estimates(fitted(rows(np.arange(ROWS) != 7)))


def test_residuals_saved_models_and_emitted_code_give_the_same_curve(fitted):
    fit = fitted(table(**DATA), residuals="rows.csv", save="model.json")
    with open("rows.csv", encoding="utf-8") as stream:
        found = list(csv.DictReader(stream))
    curve = np.array([float(row["fitted"]) for row in found])
    assert np.sum((DATA["y"] - curve) ** 2) == close(fit.sse, digits=10)
    assert sum(float(row["leverage"]) for row in found) == close(fit.rank, digits=10)
    assert lsqfit.load("model.json").predict("data.csv")["fit"] == close(curve, digits=12)

    emitted = {}
    exec(fit.emit("python"), emitted)
    function, points = list(emitted.values())[-1], zip(*(DATA[name] for name in fit.model.x), strict=True)
    assert [function(*point) for point in points] == close(curve, digits=12)


def test_at_gives_what_predict_gives(fitted):
    fit = fitted()
    point = {name: DATA[name][4].item() for name in fit.model.x}
    assert fitted(at=point).predictions[0].fit == close(fit.predict(DATA)["fit"][4], digits=13)


def test_other_errors_leave_the_estimates_as_they_are(fitted):
    fit = fitted(errors="hc3")
    assert fit.errors == "hc3"
    assert estimates(fit) == estimates(fitted(errors="classical"))
    assert all(each.std_error != each.classical_std_error for each in fit.coefficients)


def test_a_plot_is_drawn(fitted):
    fit = fitted(plot=True)
    assert len(str(fit).splitlines()) > len(str(fitted()).splitlines()) + 10


def test_x_is_read_from_y_on_a_spline():
    fit = lsqfit.fit(DATA, y="y", **MODELS["spline"], at_y=13)
    assert fit.predict([fit.inverse[0].x])["fit"] == close([13], digits=10)
