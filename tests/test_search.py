"""The non-linear search finds the same minimum whatever the order of the rows, and each of its devices has a use."""

import numpy as np
import pytest

import lsqfit
from lsqfit.core.passes import Passes
from lsqfit.optimize.problem import Objective
from tests.support import close, codes, estimates, table


def noise(seed, sd, rows):
    return np.random.default_rng(seed).normal(0, sd, rows)


def shuffled(columns, seed):
    order = np.random.default_rng(seed).permutation(len(columns["y"]))
    return {name: values[order] for name, values in columns.items()}


def figures(fit):
    return [value for each in (*fit.coefficients, *fit.derived) for value in (each.estimate, each.low, each.high)]


@pytest.mark.parametrize(
    ("model", "curve", "options"),
    [
        ("biexp", lambda x: 5 * np.exp(-x) + 3 * np.exp(-x / 6), {}),
        ("a*(q + x - e)^2/(1 + (x - e)^2) + c", lambda x: (x - 6) ** 2 / (1 + (x - 8) ** 2), {}),
        ("segmented", lambda x: np.abs(x - 8) / 9, {}),
        ("decay", lambda x: 5 * np.exp(-x / 4), {"sigma": "0.3", "sigma_x": "0.1"}),
    ],
    ids=["weak", "two forms of one curve", "kink", "errors in x"],
)
@pytest.mark.parametrize("rows", [90, 900])
def test_the_order_of_the_rows_changes_no_estimate_or_interval(model, curve, options, rows):
    x = np.repeat(np.linspace(0, 20, rows // 3), 3)
    columns = {"x": x, "y": curve(x) + noise(1, 0.3, rows)}
    first, second = (lsqfit.fit(each, model=model, **options) for each in (columns, shuffled(columns, 0)))
    assert figures(second) == [value and close(value, digits=7) for value in figures(first)]


@pytest.mark.parametrize("share", [None, "a,d"])
def test_nor_does_it_change_those_of_groups(share):
    dose, ec50 = np.tile(np.repeat(np.geomspace(0.1, 100, 6), 2), 12), np.repeat(np.geomspace(1, 60, 12), 12)
    columns = {"g": np.repeat(range(12), 12), "x": dose, "y": 100 / (1 + dose / ec50) + noise(0, 2, 144)}
    first, second = (
        {group.name: figures(group.fit) for group in lsqfit.fit(each, model="4pl", by="g", share=share).groups}
        for each in (columns, shuffled(columns, 0))
    )
    # The last group's EC50 may be infinite. The profile creeps towards that limit, and stops within a few millionths.
    assert second == {key: [value and close(value, digits=5) for value in own] for key, own in first.items()}


T = np.linspace(0.1, 8, 30)


@pytest.mark.parametrize(
    ("model", "y"),
    [
        ("c + a*exp(-(d - v*t)^2/(1 + 4*t))", 1 + 3 * np.exp(-((0.9 * T) ** 2) / (1 + 4 * T))),
        ("a/(1 + hypot(d, v*t)^2)", 3 / (1 + (0.9 * T) ** 2)),
        ("a*exp(-1e-9*t/(tau + 0*d + d*tau^2)) + c", 3 * np.exp(-T / 2)),
    ],
)
def test_an_input_that_is_all_zero_gives_the_fit_without_it(model, y):
    columns = {"d": 0 * T, "t": T, "y": y + noise(0, 0.01, len(T))}
    fit = lsqfit.fit(columns, y="y", model=model, errors="classical")
    without = lsqfit.fit(columns, y="y", model=model.replace("d", "0"), errors="classical")
    assert (fit.sse, codes(fit)) == (close(without.sse, digits=9), [])


@pytest.mark.parametrize(
    ("model", "shared", "curve"),
    [
        ("decay", "tau", lambda t, run: (4 + run) * np.exp(-t / 3) + 1),
        ("sine", "omega", lambda t, run: np.sin(2 * t + run) + run),
        ("a*exp(-x/tau) + b*x + c", "tau", lambda t, run: 4 * np.exp(-t) + run * t / 9),
    ],
)
def test_runs_a_day_apart_share_a_parameter_as_if_they_began_together(model, shared, curve):
    run, t = np.repeat([0, 1, 2], len(T)), np.tile(T, 3)
    y = curve(t, run) + noise(0, 0.02, len(t))
    together, apart = (
        lsqfit.fit({"g": run, "x": t + day * run, "y": y}, model=model, by="g", share=shared) for day in (0, 86400)
    )
    for one, other in zip(together.shared, apart.shared, strict=True):
        assert (other.estimate, other.std_error) == close((one.estimate, one.std_error), digits=7)
        assert (other.low, other.high) == close((one.low, one.high), digits=4)
    assert not any(codes(group.fit) for group in apart.groups)


@pytest.mark.parametrize("options", [[], ["--start", "s=5,n=2"], ["--sigma", "0.1", "--sigma-x", "0.001"]])
def test_a_row_that_is_undefined_for_nearly_all_parameters_is_named(run, options):
    x = np.array([-1.1, *T])
    path = table(x=x, y=x + np.abs(x / 5) ** 2.5)
    message = " ".join(run("fit", path, "--model", "a*x + (x/s)^n", *options, status=1).stderr.split())
    assert "line 2: (x/s)^n is undefined at x = -1.1" in message


def test_such_a_row_costs_only_its_own_group_under_share():
    x = np.concatenate([T, T, [-1.1], T])
    columns = {"g": np.repeat([0, 1, 2], [30, 30, 31]), "x": x, "y": x + np.abs(x / 5) ** 2.5 + noise(0, 0.01, 91)}
    fit = lsqfit.fit(columns, model="a*x + (x/s)^n", by="g", share="n")
    assert [group.fit is None for group in fit.groups] == [False, False, True]
    assert fit.shared[0].estimate == close(2.5, digits=1.5)


def fitted(model, x, y, **options):
    return lsqfit.fit(x=x, y=y, model=model, errors="classical", **options)


def test_large_residuals_do_not_cost_a_long_fit_many_passes(monkeypatch):
    """Without Aitken's step this takes 85."""
    passes, fold = [], Passes.fold
    monkeypatch.setattr(Passes, "fold", lambda *given: passes.append(1) or fold(*given))
    x = np.linspace(0, 10, 300_000)
    fitted("a*exp(-k*x)", x, 5 * np.exp(-3 * x) + np.exp(-x / 9) + noise(0, 0.1, len(x)))
    assert 2 < len(passes) < 16


@pytest.mark.parametrize(
    ("model", "x", "truth", "start"),
    [
        ("a*exp(b/(x + c))", np.linspace(50, 125, 16), lambda x: 0.006 * np.exp(6000 / (x + 340)), "a=2,b=4e5,c=25000"),
        (
            "a*(x^2 + b*x)/(x^2 + c*x + d)",
            np.geomspace(0.06, 4, 11),
            lambda x: 0.2 * (x**2 + 0.2 * x) / (x**2 + 0.12 * x + 0.14),
            "a=25,b=39,c=41.5,d=39",
        ),
    ],
    ids=["short steps", "no projection"],
)
def test_a_far_start_that_leads_to_the_minimum_is_not_overruled(model, x, truth, start):
    assert codes(fitted(model, x, truth(x) * (1 + noise(0, 0.01, len(x))), start=start)) == []


def test_a_valley_without_end_gives_way_to_a_minimum_that_fits_as_well():
    x = np.geomspace(0.1, 100, 10)
    fit = fitted("4pl", x, 1 / (1 + x / 15) + noise(72, 0.25, 10))
    assert all(np.isfinite(each.std_error) for each in fit.coefficients)


@pytest.mark.parametrize("seed", [16, 19, 25])
def test_an_edge_of_the_domain_that_no_float_hits_exactly_is_approached_from_within(seed):
    x = np.sort(np.random.default_rng(seed).uniform(0.3, 20, 15))
    fit = fitted("a + b*sqrt(x/k - 1)", x, 2 * np.sqrt(x - x[0]) - (x == x[0]) + noise(seed, 0.1, 15))
    assert (estimates(fit)[2], codes(fit)) == (close(x[0], digits=13), ["bound-active"])


@pytest.mark.parametrize(
    ("rows", "in_memory", "sd", "options"),
    [(60_000, 60_000, 1, {}), (300_000, 30_000, 1, {}), (5000, 5000, 0.5, {"sigma": "0.5", "sigma_x": "0.01"})],
    ids=["in memory", "in passes", "errors in x"],
)
def test_minima_that_a_sample_cannot_tell_apart_are_judged_on_all_rows(monkeypatch, rows, in_memory, sd, options):
    monkeypatch.setattr("lsqfit.core.sample.SEARCH_ROWS", in_memory)
    x, model = np.linspace(0, 10, rows), "a*exp(-4*(x - m)^2)"
    for seed in range(4):
        y = np.exp(-4 * (x - 3) ** 2) + 1.02 * np.exp(-4 * (x - 7) ** 2) + noise(seed, sd, rows)
        best = min(fitted(model, x, y, fix=f"m={place}", **options).sse for place in (3, 7))
        assert fitted(model, x, y, **options).sse < best + 4 * (1 if options else sd**2)


@pytest.mark.parametrize("seed", [10, 24])
def test_rows_with_a_tiny_sigma_in_y_do_not_mislead_a_fit_with_errors_in_x(seed):
    rng, x = np.random.default_rng(seed), np.linspace(0, 10, 20)
    sigma = np.where(rng.random(20) < 0.2, 1e-4, 0.05)
    measured, y = x + rng.normal(0, 0.3, 20), 3 * np.exp(-((x - 5) ** 2) / 2) + rng.normal(0, sigma)
    assert fitted("gaussian", measured, y, sigma=sigma, sigma_x="0.3").sse < 40


def test_groups_that_propose_no_shared_values_still_find_their_own_frequencies():
    x, rates = np.linspace(0, 10, 100), np.linspace(5, 28, 7)
    y = np.exp(-x / 8) * np.sin(rates[:, None] * x) + noise(0, 0.05, (7, 100))
    columns = {"g": np.repeat(range(7), 100), "x": np.tile(x, 7), "y": y.ravel()}
    fit = lsqfit.fit(columns, model="a*exp(-x/t)*sin(w*x)", by="g", share="t", errors="classical")
    assert [group.fit.params["w"] for group in fit.groups] == close(rates, digits=2)


def test_a_width_that_goes_to_zero_does_not_keep_the_last_steps_going(monkeypatch):
    steps, condensed = [], Objective.condensed
    monkeypatch.setattr(Objective, "condensed", lambda rows, at: steps.append(1) or condensed(rows, at))
    x = np.linspace(0, 10, 40)
    peak = 3 / (1 + (x - 5) ** 2)
    assert fitted("voigt", x, peak + noise(3, 0.02 * np.ptp(peak), 40)).params["sigma"] == 0
    assert len(steps) < 300
