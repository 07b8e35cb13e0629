"""Named models and their sums, and the figures that come with them."""

import math

import numpy as np
import pytest
from scipy import integrate, optimize, special

import lsqfit
from tests.support import close, estimates, std_errors

X = np.linspace(0.25, 20, 80)
NOISE = np.random.default_rng(1).normal(0, 1e-3, 80)


def bell(a, mu, sigma):
    return a * np.exp(-((X - mu) ** 2) / (2 * sigma**2))


def curve_of(fit):
    return lambda x: fit.predict([x])["fit"][0]


def figures(fit):
    return {each.name: each.estimate for each in fit.derived}


@pytest.mark.parametrize(
    ("model", "y", "truth"),
    [
        ("dose-response", 2 + 8 / (1 + 10 ** ((9 - X) * -0.3)), [2, 10, 9, -0.3]),
        ("5pl", 1 + 8 / (1 + (X / 5) ** 3) ** 0.5, [1, 9, 5, 3, 0.5]),
        ("biexp", 6 * np.exp(-X / 0.8) + 3 * np.exp(-X / 5) + 1, [6, 0.8, 3, 5, 1]),
        ("gompertz", 7 * np.exp(-np.exp(-0.5 * (X - 6))), [7, 0.5, 6]),
        ("voigt", 30 * special.voigt_profile(X - 9, 1, 0.7) + 2, [30, 9, 1, 0.7, 2]),
        ("segmented", np.where(X < 7.1, 2, -0.5) * (X - 7.1) + 3, [3, 2, 7.1, -0.5]),
        ("linear", 1 + 2 * X, [1, 2]),
        ("quadratic", 1 + 2 * X + 3 * X**2, [1, 2, 3]),
        ("cubic", 1 + 2 * X + 3 * X**2 - X**3, [1, 2, 3, -1]),
        ("gaussian+b*x", bell(5, 9, 2) + 0.1 * X, [5, 9, 2, 0.1]),
        ("line - gaussian", 4 + 0.1 * X - bell(2, 9, 2), [4, 0.1, 2, 9, 2]),
        ("michaelis-menten + c", 5 * X / (3 + X) + 1, [5, 3, 1]),
        ("a*exp(-decay*x) + power*x", 5 * np.exp(-X / 2) + X, [5, 0.5, 1]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_model_recovers_its_parameters_in_order(model, y, truth):
    assert estimates(lsqfit.fit(x=X, y=y + NOISE, model=model)) == close(truth, digits=2)


def test_a_repeated_shape_is_numbered_and_has_no_offset_of_its_own():
    fit = lsqfit.fit(x=X, y=bell(2, 6, 1) + bell(5, 13, 2) + 1 + 0.1 * X + NOISE, model="gaussian+gaussian+line")
    names = ["a1", "mu1", "sigma1", "a2", "mu2", "sigma2", "intercept", "slope"]
    assert [each.name for each in fit.coefficients] == names
    assert estimates(fit) == close([2, 6, 1, 5, 13, 2, 1, 0.1], digits=2)
    assert list(figures(fit)) == ["area1", "fwhm1", "area2", "fwhm2"]
    assert figures(fit)["area2"] == close(10 * math.sqrt(math.tau), digits=3)


def test_a_column_wins_over_a_shape_of_its_name():
    fit = lsqfit.fit({"x": X, "sine": np.sin(X), "y": np.sin(X) + 2 * X}, model="sine + b*x")
    assert estimates(fit) == close([2], digits=12)


@pytest.mark.parametrize("model", ["gaussian", "lorentzian", "voigt"])
def test_a_peak_s_figures_are_those_of_its_curve(model):
    fit = lsqfit.fit(x=X, y=30 * special.voigt_profile(X - 9, 1, 0.7) + NOISE, model=model, fix="c=0")
    curve, centre = curve_of(fit), fit.coefficients[1].estimate
    half = optimize.brentq(lambda step: curve(centre + step) - curve(centre) / 2, 0, 10, xtol=1e-14)
    assert figures(fit)["fwhm"] == close(2 * half, digits=11)
    assert figures(fit)["area"] == close(2 * integrate.quad(curve, centre, np.inf, epsrel=1e-6)[0], digits=6)


@pytest.mark.parametrize("model", ["4pl", "5pl", "dose-response"])
def test_ec50_is_where_the_curve_is_half_way(model):
    x, scale = (np.log10(X), math.log10) if model == "dose-response" else (X, float)
    fit = lsqfit.fit(x=x, y=1 + 8 / (1 + (X / 5) ** 3) ** 0.5 + NOISE, model=model)
    assert curve_of(fit)(scale(figures(fit)["ec50"])) == close(sum(estimates(fit)[:2]) / 2, digits=10)


@pytest.mark.parametrize("model", ["logistic", "gompertz"])
def test_a_growth_curve_s_figures_are_those_of_its_steepest_tangent(model):
    fit = lsqfit.fit(x=X, y=7 * np.exp(-np.exp(-0.5 * (X - 6))) + NOISE, model=model)
    curve, steepest = curve_of(fit), estimates(fit)[2]
    slope = (curve(steepest + 1e-4) - curve(steepest - 1e-4)) / 2e-4
    tangent = {"max_slope": slope, "lag": steepest - curve(steepest) / slope}
    assert figures(fit) == {name: close(tangent[name], digits=7) for name in figures(fit)}


@pytest.mark.parametrize("direct", [False, True])
@pytest.mark.parametrize(("rate", "name"), [(0.2, "doubling_time"), (-0.2, "half_life")])
def test_an_exponential_has_a_doubling_time_or_a_half_life(rate, name, direct):
    fit = lsqfit.fit(x=X, y=np.exp(rate * X + 200 * NOISE), model="exp", direct=direct)
    b, (time,) = fit.coefficients["b"], fit.derived
    assert time.name == name
    expected = sorted(math.log(2) / abs(each) for each in (b.low, b.estimate, b.high))
    assert [time.low, time.estimate, time.high] == close(expected, digits=2 if direct else 12)


@pytest.mark.parametrize("groups", [2, 60])
def test_each_group_has_the_time_that_suits_it(groups):
    rates = np.resize([0.2, -0.1], groups)
    data = {"x": np.tile(X, groups), "y": np.exp(np.outer(rates, X) + NOISE).ravel(), "g": np.repeat(range(groups), 80)}
    fits = lsqfit.fit(data, x="x", y="y", by="g", model="exp")
    times = [{each.name: each.estimate for each in group.derived if each.estimate} for group in fits.groups[:2]]
    assert times == [{"doubling_time": close(3.466, digits=3)}, {"half_life": close(6.931, digits=3)}]


def test_a_doubling_time_has_no_upper_end_if_there_may_be_no_growth():
    (time,) = lsqfit.fit(x=[1, 2, 3, 4], y=[2, 3, 2, 4], model="exp").derived
    assert (0 < time.low < time.estimate, time.high) == (True, None)


def test_figures_follow_what_was_asked_for_and_can_be_used_in_it():
    fit = lsqfit.fit(x=X, y=5 * np.exp(-X / 3) + NOISE, model="decay", derive="quarter=2*half_life")
    tau, (quarter, half) = fit.coefficients[1], fit.derived
    assert (quarter.name, half.name) == ("quarter", "half_life")
    assert [half.estimate, half.std_error] == close(
        [tau.estimate * math.log(2), tau.std_error * math.log(2)], digits=12
    )
    assert quarter.estimate == close(2 * half.estimate, digits=14)


def test_a_value_derived_from_the_residual_sd_carries_its_error():
    fit = lsqfit.fit(x=X, y=0.001 * X + NOISE, derive="lod=3.3*residual_sd/slope", errors="classical")
    (lod,), slope = fit.derived, estimates(fit)[1]
    assert lod.estimate == close(3.3 * fit.residual_sd / slope, digits=13)
    assert lod.std_error == close(lod.estimate * math.hypot(std_errors(fit)[1] / slope, (2 * 78) ** -0.5), digits=12)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ("gausian", "Did you mean gaussian"),
        ("4PL", "Did you mean 4pl"),
        ("dose response", "Did you mean dose-response"),
        ("gauss+line", "did you mean gaussian"),
        ("gaussian+lorenzian", "did you mean lorentzian"),
        ("2*gaussian+b*x", "can only be added"),
        ("gaussian+a*x", "parameter a"),
        ("a+b*x>c", "brackets"),
    ],
)
def test_what_may_be_a_slip_is_refused(model, words):
    with pytest.raises(lsqfit.UsageError, match=words):
        lsqfit.fit(x=X, y=X, model=model)


@pytest.mark.parametrize(
    ("column", "values", "options"),
    [("x", X - 30, {}), ("x", X - 30, {"by": "plate"}), ("log_dose", X, {}), ("x", X, {"x": "log10(x)"})],
)
@pytest.mark.parametrize("model", ["4pl", "5pl+line"])
def test_log_doses_are_sent_to_dose_response(model, column, values, options):
    data = {column: values, "y": special.expit(X - 10), "plate": ["a", "b"] * 40}
    with pytest.raises(lsqfit.LsqfitError, match="--model dose-response"):
        lsqfit.fit(data, **{"x": column, "y": "y", "model": model, **options})


def test_the_residual_sd_of_a_curve_with_too_few_rows_is_undefined():
    fit = lsqfit.fit([1, 2], [2, 2], model="logistic", derive="lod=3*residual_sd")
    assert fit.derived["lod"].estimate is None
