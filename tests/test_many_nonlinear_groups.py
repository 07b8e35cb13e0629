"""Many non-linear groups are searched together, and each gets the answer that it would get by itself."""

import numpy as np
import pytest

import lsqfit
from tests.support import close, codes, estimates, std_errors

GROUPS = 24
DOSES, TIMES = np.geomspace(0.01, 1000, 20), np.geomspace(0.25, 24, 14)
SCENES = {
    "doses": ("4pl", DOSES, lambda x, u, v: 5 + 95 / (1 + (x / 10 ** (4 * u - 2)) ** (0.5 + 2 * v)), {}),
    "bounded": ("4pl", DOSES, lambda x, u, v: 95 / (1 + (x / 10**u) ** (1 + v)), {"bounds": "d=0:"}),
    "started": ("4pl", DOSES, lambda x, u, v: 95 / (1 + (x / 10**u) ** (1 + v)), {"start": "b=-1,c=3"}),
    "weighted": ("michaelis-menten", TIMES, lambda x, u, _: x / (x + 10**u), {"sigma": "0.01*sqrt(x)"}),
    "poles": ("michaelis-menten", TIMES, lambda x, u, _: x / (x + 6 * u - 3), {}),
    "broad peaks": (
        "gaussian",
        np.linspace(0, 10, 25),
        lambda x, u, v: np.exp(-(((x - 10 * u) / (1 + 3 * v)) ** 2)),
        {},
    ),
    "far from zero": ("decay", np.arange(100.0, 116), lambda x, u, _: np.exp((100 - x) / (2 + 3 * u)), {}),
    "twins": (
        "4*ka/(V*(ka-ke))*(exp(-ke*x)-exp(-ka*x))",
        TIMES,
        lambda x, u, v: np.exp(-x * (0.05 + u / 5)) - np.exp(-x * (1 + v)),
        {},
    ),
}


def groups_of(x, curve):
    """Of unequal length, in no order, from clean to very noisy, and some with a stray row."""
    rng = np.random.default_rng(0)
    for _ in range(GROUPS):
        own = rng.permutation(x)[: len(x) - rng.integers(4)]
        y = curve(own, *rng.random(2))
        y[0] += np.ptp(y) * 0.3 * (rng.random() < 0.15)
        yield own, y + rng.normal(0, np.ptp(y) * 10 ** rng.uniform(-2.5, -0.8), len(y))


def fitted_together(groups, **options):
    xs, ys = zip(*groups, strict=True)
    rows = {"g": np.repeat(range(len(xs)), list(map(len, xs))), "x": np.concatenate(xs), "y": np.concatenate(ys)}
    return lsqfit.fit(rows, by="g", y="y", **options).groups


@pytest.mark.parametrize("scene", SCENES)
def test_each_group_gets_the_answer_that_it_would_get_alone(scene):
    model, x, curve, options = SCENES[scene]
    groups, options = list(groups_of(x, curve)), {"model": model, "errors": "classical", **options}
    for (x, y), together in zip(groups, fitted_together(groups, **options), strict=True):
        if together.fit is None:
            with pytest.raises(lsqfit.FitError):
                lsqfit.fit({"x": x, "y": y}, y="y", **options)
            continue
        fit, alone = together.fit, lsqfit.fit({"x": x, "y": y}, y="y", **options)
        assert (estimates(fit), fit.sse) == (close(estimates(alone), digits=7), close(alone.sse, digits=10))
        assert std_errors(fit) == close(std_errors(alone), digits=7)
        assert (fit.equation, codes(fit)) == (alone.equation, codes(alone))


def test_checks_and_profile_intervals_are_those_of_each_group_alone():
    rng, model = np.random.default_rng(0), "4pl"
    groups = [(DOSES, 100 / (1 + DOSES / c) + rng.normal(0, 1 + c * (DOSES < 0.1))) for c in range(1, 11)]
    for (x, y), together in zip(groups, fitted_together(groups, model=model), strict=True):
        fit, alone = together.fit, lsqfit.fit(x=x, y=y, model=model)
        assert (fit.errors, codes(fit)) == (alone.errors, codes(alone))
        for ours, its in zip(fit.coefficients, alone.coefficients, strict=True):
            assert (ours.low, ours.high) == close((its.low, its.high), digits=4)


def test_clean_groups_need_no_search_of_their_own(monkeypatch):
    monkeypatch.setattr("lsqfit.fitting.nonlinear.find_minimum", None)
    rng = np.random.default_rng(0)
    groups = [(DOSES, 100 / (1 + DOSES / c) + rng.normal(0, 2, len(DOSES))) for c in rng.uniform(1, 9, 50)]
    assert all(each.fit.r2 > 0.99 for each in fitted_together(groups, model="4pl", errors="classical"))


def test_nor_do_those_whose_descents_are_merely_slow(monkeypatch):
    monkeypatch.setattr("lsqfit.fitting.nonlinear.find_minimum", None)
    x = np.geomspace(0.1, 100, 12)
    groups = [(x, 1 / (1 + x / 15) + noise) for noise in np.random.default_rng(0).normal(0, 0.02, (400, 12))]
    assert all(each.fit.r2 > 0.9 for each in fitted_together(groups, model="4pl", errors="classical"))


def test_no_broad_peak_is_taken_for_a_dip():
    rng, x = np.random.default_rng(0), np.linspace(0, 10, 25)
    peaks = np.exp(-(((x - rng.uniform(1, 9, (600, 1))) / rng.uniform(2.5, 4, (600, 1))) ** 2))
    groups = [(x, peak + rng.normal(0, 0.01, len(x))) for peak in peaks]
    assert all(estimates(each.fit)[0] > 0 for each in fitted_together(groups, model="gaussian", errors="classical"))


def test_a_group_of_a_stack_predicts_as_it_does_alone():
    x, run = np.tile(np.linspace(0.5, 9, 15), 12), np.arange(12).repeat(15)
    y = (5 + run) * x / (2 + x) + np.random.default_rng(0).normal(0, 0.05, len(x))
    options = {"x": "x", "y": "y", "model": "michaelis-menten", "at": [3]}
    (stacked,) = lsqfit.fit({"x": x, "y": y, "run": run}, by="run", **options).groups["7"].predictions
    (alone,) = lsqfit.fit({"x": x[run == 7], "y": y[run == 7]}, **options).predictions
    assert [stacked.fit, stacked.std_error] == pytest.approx([alone.fit, alone.std_error], rel=1e-6)


@pytest.mark.parametrize("errors", ["hc3", "correlated"])
def test_widened_errors_reach_a_groups_predictions_as_they_reach_a_single_fits(errors):
    rng, x = np.random.default_rng(0), np.tile(np.arange(24.0), 20)
    data = {"g": np.repeat(range(20), 24), "x": x, "y": 5 * np.exp(-x / 6) + 1 + rng.normal(0, 0.05, len(x))}
    options = {"x": "x", "y": "y", "model": "decay", "errors": errors, "at": 9}
    (together,), (alone,) = (
        fit.predictions
        for fit in (lsqfit.fit(data, by="g", **options).groups["3"], lsqfit.fit(data, where="g == 3", **options))
    )
    assert together[1:7] == pytest.approx(alone[1:7], rel=1e-6)
