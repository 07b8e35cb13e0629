"""Non-linear intervals end where the SSE, with the other parameters refitted, has risen by t² residual variances."""

import math
import re

import numpy as np
import pytest
from scipy import optimize, signal, stats

import lsqfit
from lsqfit.optimize.problem import Objective
from lsqfit.optimize.profile import profile_intervals
from tests.support import close

X = np.linspace(0.5, 10, 12)


def noise(seed, sd, rows=12):
    return np.random.default_rng(seed).normal(0, sd, rows)


def ends(entry):
    return [entry.low, entry.high]


def splits(fit):
    return [each.message for each in fit.warnings if each.code == "split-interval"]


def limit(fit):
    return fit.sse * (1 + stats.t.ppf(0.975, fit.dof) ** 2 / fit.dof)


def least_sse(columns, y):
    design = np.column_stack(columns)
    return np.sum((y - design @ np.linalg.lstsq(design, y)[0]) ** 2)


def least_over(sse_of, low, high):
    """A grid, refined about its best point."""
    grid = np.geomspace(low, high, 200)
    best = int(np.clip(np.argmin([sse_of(each) for each in grid]), 1, 198))
    return optimize.minimize_scalar(sse_of, bounds=grid[[best - 1, best + 1]], options={"xatol": 1e-12}).fun


@pytest.mark.parametrize("sd", [0.02, 0.07], ids=["gentle", "strongly bent"])
def test_parameters_and_derived_values_end_on_the_limit(sd):
    y = 5 * X / (15 + X) + noise(3, sd)
    fit = lsqfit.fit(x=X, y=y, model="michaelis-menten", derive=["rate=vmax/km", "inverse=1/km"])
    (vmax, km), (rate, inverse) = fit.coefficients, fit.derived
    profiles = [
        (km, lambda km: least_sse([X / (km + X)], y)),
        (inverse, lambda value: least_sse([X / (1 + value * X)], y)),
        (vmax, lambda vmax: least_over(lambda km: np.sum((y - vmax * X / (km + X)) ** 2), 0.01, 1e4)),
        (rate, lambda rate: least_over(lambda km: np.sum((y - rate * km * X / (km + X)) ** 2), 0.01, 1e4)),
    ]
    for entry, profile in profiles:
        assert entry.low < entry.estimate < entry.high
        assert [profile(end) for end in ends(entry)] == close([limit(fit)] * 2, digits=4)


def test_an_end_that_the_data_does_not_bound_is_open():
    x, y = np.arange(1.0, 7), np.array([1.05, 1.9, 3.1, 3.8, 4.95, 5.7])
    fit = lsqfit.fit(x=x, y=y, model="michaelis-menten", derive=["twice=2*km", "rate=vmax/km"])
    (vmax, km), (twice, rate) = fit.coefficients, fit.derived
    assert least_sse([x], y) < limit(fit)
    assert vmax.high is km.high is twice.high is None
    assert least_sse([x / (km.low + x)], y) == close(limit(fit), digits=4)
    assert twice.low == close(2 * km.low, digits=3)
    # The rate is least where km has no end, and the curve is a line through the origin.
    assert np.sum((y - rate.low * x) ** 2) == close(limit(fit), digits=3)


def test_classical_errors_keep_linearised_intervals():
    fit = lsqfit.fit(x=X, y=5 * X / (15 + X) + noise(3, 0.1), model="michaelis-menten", errors="classical")
    km = fit.coefficients[1]
    assert ends(km) == close(km.estimate + stats.t.ppf([0.025, 0.975], 10) * km.std_error, digits=10)


def test_known_noise_allows_a_rise_of_z_squared():
    y = 5 * np.exp(-X / 3) + noise(0, 0.3)
    fit = lsqfit.fit(x=X, y=y, sigma=np.full(12, 0.4), model="a*exp(-x/tau)")
    rises = [least_sse([np.exp(-X / tau)], y) / 0.4**2 - fit.sse for tau in ends(fit.coefficients[1])]
    assert rises == close([stats.norm.ppf(0.975) ** 2] * 2, digits=4)


def test_no_interval_crosses_a_bound():
    fit = lsqfit.fit(x=X, y=5 * np.exp(-X / 3) + noise(0, 0.2), model="decay", bounds="c=0:,tau=:3.1")
    (_, tau, c), (half_life,) = fit.coefficients, fit.derived
    assert (c.low, tau.high) == (0, 3.1)
    assert half_life.high == close(3.1 * math.log(2), digits=6)


def test_a_width_stops_at_zero():
    x = np.arange(20.0)
    fit = lsqfit.fit(x=x, y=5 * np.exp(-((x - 9) ** 2) / 8) + noise(0, 0.05, 20), model="voigt")
    gamma = fit.coefficients[3]
    assert gamma.low == 0 < gamma.high


def test_an_amplitude_beyond_float64_gets_its_profile_too():
    origin = 1.79e9
    x, y = origin + 1e4 * X, -5 * np.exp(-X / 4) + noise(0, 0.1)
    fit = lsqfit.fit(x=x, y=y, model="a*exp(-x/tau)")
    a = fit.coefficients[0]
    assert a.low < a.estimate < a.high < 0
    for end in ends(a):
        size = float((-end).ln())

        def sse(at_origin, size=size):
            return np.sum((y + at_origin * np.exp((math.log(at_origin) - size) * (x - origin) / origin)) ** 2)

        assert least_over(sse, 3, 8) == close(limit(fit), digits=4)


def test_a_step_lies_anywhere_in_its_gap():
    x = np.arange(30.0)
    fit = lsqfit.fit(x=x, y=9 * (x > 12) + noise(0, 0.3, 30), model="a + b*(x > x0)")
    assert ends(fit.coefficients[2]) == [12, 13]


@pytest.mark.parametrize(
    ("model", "columns", "truth"),
    [
        ("a + b*(x > x0)", lambda x, at: [x > at, x**0], lambda x: 2.0 * (x > 12)),
        ("a + b*abs(x - x0)", lambda x, at: [np.abs(x - at), x**0], lambda x: 0.3 * np.abs(x - 5)),
    ],
    ids=["step", "kink"],
)
def test_other_intervals_allow_for_every_place_of_a_break(model, columns, truth):
    x = np.arange(30.0)
    y = truth(x) + noise(3, 1, 30)
    fit, reached = lsqfit.fit(x=x, y=y, model=model), []
    for at in np.linspace(0.01, 28.99, 1450):
        design = np.column_stack(columns(x, at))
        if (room := limit(fit) - least_sse(design.T, y)) > 0:
            margin = math.sqrt(room * np.linalg.inv(design.T @ design)[0, 0])
            reached += [np.linalg.lstsq(design, y)[0][0] + sign * margin for sign in (-1, 1)]
    assert ends(fit.coefficients[1]) == close([min(reached), max(reached)], digits=3)


@pytest.mark.parametrize("sd", [0.01, 20], ids=["linear over the interval", "not"])
def test_many_rows(sd):
    x = np.linspace(0, 10, 12_000)
    y = 5 * np.exp(-x / 3) + noise(1, sd, len(x))
    fit = lsqfit.fit(x=x, y=y, model="a*exp(-x/tau)")
    rises = [least_sse([np.exp(-x / tau)], y) - fit.sse for tau in ends(fit.coefficients[1])]
    assert rises == close([limit(fit) - fit.sse] * 2, digits=2)


def test_each_group_gets_the_intervals_that_it_would_get_alone():
    groups = [5 * X / (km + X) + noise(km, 0.2) for km in range(1, 41)]
    options = {"model": "michaelis-menten", "derive": "rate=vmax/km"}
    together = lsqfit.fit(
        {"g": np.repeat(range(40), 12), "x": np.tile(X, 40), "y": np.ravel(groups)}, by="g", **options
    )
    for number in (0, 8, 19):
        alone, group = lsqfit.fit(x=X, y=groups[number], **options), together.to_dict()["groups"][number]
        for one, other in zip(
            [*alone.coefficients, *alone.derived], group["coefficients"] + group["derived"], strict=True
        ):
            assert [other["low"], other["high"]] == [end and close(end, digits=3) for end in ends(one)]


def test_an_estimate_near_zero_is_not_taken_for_the_scale_of_its_interval():
    x = np.arange(-14.5, 15)
    fit = lsqfit.fit(x=x * 1e3, y=9 * (x > 0) + noise(0, 0.3, 30), model="a + b*(x > x0 - 1e-6)")
    assert ends(fit.coefficients[2]) == close([-500, 500], digits=5)


def test_a_step_s_place_has_a_limit_of_its_own():
    x = np.arange(30.0)
    y = 1.5 * (x > 12) + noise(3, 1, 30)
    fit = lsqfit.fit(x=x, y=y, model="a + b*(x > x0)")
    rises = np.array([least_sse([x > at, x**0], y) - fit.sse for at in x[:-1]]) / (limit(fit) - fit.sse)
    likely, as_for_a_slope = (np.flatnonzero(rises < most) for most in (7.352 / 3.841, 1))
    assert ends(fit.coefficients[2]) == [likely[0], likely[-1] + 1]
    assert np.ptp(likely) > np.ptp(as_for_a_slope)


def test_ends_that_are_reached_only_as_other_parameters_run_to_infinity():
    """As its EC50 grows without end, 4pl becomes a - k·x^b."""
    dose = np.geomspace(0.1, 100, 12)
    y = 10 + 80 / (1 + (dose / 15) ** 1.2) + noise(25, 6)
    fit = lsqfit.fit(x=dose, y=y, model="4pl")
    _, top, ec50, hill = fit.coefficients
    assert ec50.high is None
    assert least_sse([dose**0, dose**hill.low], y) == close(limit(fit), digits=3)
    assert least_over(lambda b: least_sse([dose**b], y - top.high), 0.05, 2) == close(limit(fit), digits=3)


def test_the_limit_rises_with_errors_that_the_checks_have_widened():
    x = np.linspace(0, 10, 200)
    y = 5 * np.exp(-x / 3) + signal.lfilter([1], [1, -0.8], noise(0, 0.1, 200))
    fit = lsqfit.fit(x=x, y=y, model="a*exp(-x/tau)")
    tau = fit.coefficients[1]
    widening = tau.std_error / tau.classical_std_error
    low, high = ((least_sse([np.exp(-x / end)], y) - fit.sse) / (limit(fit) - fit.sse) for end in ends(tau))
    assert widening > 2
    assert low == close(high, digits=4)
    assert widening**2 <= low < 2 * widening**2  # fewer degrees of freedom raise t as well


@pytest.mark.parametrize("share", [None, "t1,t2"])
def test_like_terms_keep_their_labels_where_their_intervals_meet(share):
    """As two time constants meet, the curve becomes (a + b·x)·exp(-x/t). That is as far as either can go."""
    x, model = np.linspace(0, 20, 100), "a1*exp(-x/t1) + a2*exp(-x/t2)"
    y = 7 * np.exp(-x / 3.4) - 9 * np.exp(-x / 6.8) + noise(1, 0.2, (2, 100) if share else 100)
    if share:
        fit = lsqfit.fit(
            {"g": np.repeat([0, 1], 100), "x": np.tile(x, 2), "y": y.ravel()},
            model=model,
            errors="profile",
            by="g",
            share=share,
        )
        t1, t2 = fit.shared
    else:
        fit = lsqfit.fit(x=x, y=y, model=model, errors="profile")
        a1, t1, a2, t2 = fit.coefficients
        assert (a1.high, a2.low) == (None, None)
        assert a2.high < 0 < a1.low
    assert t1.low < t2.low < t1.high < t2.high
    for end in (t1.high, t2.low):
        met = sum(least_sse([np.exp(-x / end), x * np.exp(-x / end)], each) for each in np.atleast_2d(y))
        assert met == close(limit(fit), digits=3)


def test_a_narrow_peak_may_lie_on_either_side_of_a_wide_one():
    x = np.linspace(-10, 10, 120)
    y = 3 * np.exp(-(x**2) / 0.5) + 2 * np.exp(-(x**2) / 18) + noise(0, 0.1, 120)
    fit = lsqfit.fit(x=x, y=y, model="gaussian+gaussian")
    narrow, wide = sorted((fit.coefficients["mu1"], fit.coefficients["mu2"]), key=lambda each: each.std_error)
    assert wide.low < narrow.low < narrow.high < wide.high


@pytest.mark.parametrize("slope", [-0.001, 0.001, 2e-5])
def test_an_interval_through_infinity_names_the_values_beyond_it(slope):
    y = 4 / (1 + slope * X) + noise(3, 0.05) - np.polyval(np.polyfit(X, noise(3, 0.05), 1), X)
    fit = lsqfit.fit(x=X, y=y, model="v/(1 + x/k)", errors="profile")
    k, (warning,) = fit.coefficients["k"], splits(fit)
    assert (k.high if slope > 0 else k.low) is None
    beyond, side = re.search(r"k of (\S+) or (\w+)", warning).groups()
    assert side == ("less" if slope > 0 else "more")
    assert float(beyond) * slope < 0
    assert least_sse([1 / (1 + X / float(beyond))], y) == close(limit(fit), digits=3)
    assert not splits(
        lsqfit.fit(x=X, y=y, model="v/(1 + x/k)", errors="profile", bounds="k=0:" if slope > 0 else "k=:0")
    )


def test_a_shared_interval_through_infinity_is_named_once():
    y = [size / (1 + 0.001 * X) + noise(size, 0.05) for size in (3, 4)]
    table = {"g": np.repeat([0, 1], 12), "x": np.tile(X, 2), "y": np.ravel(y)}
    fit = lsqfit.fit(table, model="v/(1 + x/k)", errors="profile", by="g", share="k")
    assert len(splits(fit)) == 1
    assert not any(splits(group.fit) for group in fit.groups)


def test_an_open_end_that_is_only_a_mirror_image_or_a_negative_dose_gets_no_warning():
    x, y = np.arange(1.0, 7), np.array([1.05, 1.9, 3.1, 3.8, 4.95, 5.7])
    assert not splits(lsqfit.fit(x=x, y=y, model="michaelis-menten"))
    fit = lsqfit.fit(x=X, y=4 / (1 + (X / 70) ** 2) + noise(2, 0.05), model="v/(1 + (x/w)^2)", errors="profile")
    assert (fit.coefficients["w"].high, splits(fit)) == (None, [])


def test_a_figure_of_one_parameter_ends_exactly_where_that_does():
    fit = lsqfit.fit(x=X, y=5 * np.exp(-X / 12) + noise(0, 0.2), model="decay")
    tau, (half_life,) = fit.coefficients["tau"], fit.derived
    assert ends(half_life) == [close(tau.low * math.log(2), digits=6), None]


def test_a_derived_value_takes_in_a_valley_that_only_another_profile_reaches():
    x = np.linspace(0, 10, 14)
    curve = 9 / (1 + np.exp(-0.7 * (x - 7)))
    y = curve + noise(0, 0.08 * np.ptp(curve), 14)
    fit = lsqfit.fit(x=x, y=y, model="logistic", errors="profile")
    rate, middle = (each.ravel() for each in np.meshgrid(np.linspace(0.2, 1.5, 200), np.linspace(4, 40, 200)))
    shapes = 1 / (1 + np.exp(-rate[:, None] * (x - middle[:, None])))
    top = shapes @ y / (shapes**2).sum(axis=1)
    fits = ((y - top[:, None] * shapes) ** 2).sum(axis=1) < limit(fit)
    assert fit.derived[0].high == close((top * rate / 4)[fits].max(), digits=1.5)


def test_a_refit_that_began_too_far_away_does_not_close_an_open_end():
    x = np.linspace(0, 10, 60)
    curve = 3 * np.exp(-((x - 4) ** 2) / 2) + 2 * np.exp(-((x - 6.5) ** 2) / 1.5)
    y = curve + noise(2, 0.08 * np.ptp(curve), 60)
    fit = lsqfit.fit(x=x, y=y, model="gaussian+gaussian", errors="profile")
    assert fit.coefficients["sigma1"].low > 0
    assert fit.coefficients["a1"].high is fit.derived["area1"].high is None


def test_many_rows_that_are_linear_over_the_interval_are_not_read_for_each_end(monkeypatch):
    trials, condensed = [], Objective.condensed
    monkeypatch.setattr(Objective, "condensed", lambda rows, at: trials.append(len(at)) or condensed(rows, at))
    monkeypatch.setattr(
        "lsqfit.inference.profile.profile_intervals", lambda *given: trials.clear() or profile_intervals(*given)
    )
    x = np.linspace(0, 10, 12_000)
    lsqfit.fit(x=x, y=5 * np.exp(-x / 3) + noise(1, 0.01, len(x)), model="decay", errors="profile")
    assert trials == [1]


@pytest.mark.parametrize("seed", range(6))
def test_a_profile_lets_go_of_the_bounds_that_other_amounts_rested_on(seed):
    spectra = np.exp(-(((np.linspace(0, 10, 40) - np.array([[3], [4.2], [5.4], [6.6]])) / 2.5) ** 2))
    y = [1, 0, 0.5, 0] @ spectra + np.random.default_rng(seed).normal(0, 0.1, 40)
    data, bounds = dict(zip("pqrs", spectra, strict=True)), dict.fromkeys("abcd", (0, None))
    fit = lsqfit.fit(data | {"y": y}, y="y", model="a*p + b*q + c*r + d*s", bounds=bounds, errors="profile")
    for place, each in enumerate(fit.coefficients):
        _, misfit = optimize.nnls(np.delete(spectra, place, 0).T, y - each.high * spectra[place])
        assert misfit**2 / fit.sse - 1 == close(stats.t.ppf(0.975, 36) ** 2 / 36, digits=3)
