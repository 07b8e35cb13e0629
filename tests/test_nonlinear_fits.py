import os

import numpy as np
import pytest
from scipy.optimize import curve_fit

import lsqfit
from benchmarks import field_fits, hard_fits
from tests.support import SAMPLES, close, codes, estimates, std_errors

DECAY = {"model": "A*exp(-t/tau) + B", "sigma": "err"}
NAMED = {
    "gaussian": (lambda x, a, mu, sigma, c: a * np.exp(-((x - mu) ** 2) / (2 * sigma**2)) + c, [-4, 6, 0.8, 9]),
    "lorentzian": (lambda x, a, x0, gamma, c: a / (1 + ((x - x0) / gamma) ** 2) + c, [4, 3, 0.5, 1]),
    "sine": (lambda x, a, omega, phi, c: a * np.sin(omega * x + phi) + c, [2, 7.5, -2.5, 1]),
    "decay": (lambda x, a, tau, c: a * np.exp(-x / tau) + c, [5, 2, 1]),
    "logistic": (lambda x, top, k, x0: top / (1 + np.exp(-k * (x - x0))), [7, 1.5, 4]),
    "4pl": (lambda x, d, a, c, b: d + (a - d) / (1 + (x / c) ** b), [8, 1, 3, 2.5]),
    "michaelis-menten": (lambda x, vmax, km: vmax * x / (km + x), [9, 1.2]),
}


def noisy(function, truth, x):
    return function(x, *truth) + np.random.default_rng(0).normal(0, 0.05, len(x))


@pytest.mark.parametrize("problem", hard_fits.PROBLEMS + field_fits.PROBLEMS, ids=lambda problem: problem.name)
def test_awkward_problems_need_no_start(problem):
    ((_, outcome, _),) = hard_fits.outcomes([problem], range(1))
    assert outcome == "solved"


@pytest.mark.parametrize("name", NAMED)
def test_named_models_have_conventional_signs_and_scipys_errors(name):
    (function, truth), x = NAMED[name], np.linspace(0, 10, 60)
    y = noisy(function, truth, x)
    fit = lsqfit.fit(x=x, y=y, model=name, errors="classical")
    values, covariance = curve_fit(function, x, y, truth, ftol=1e-14, xtol=1e-14)
    assert estimates(fit) == close(values, digits=6)
    assert std_errors(fit) == close(np.sqrt(covariance.diagonal()), digits=4)
    assert (fit.warnings, fit.model.linearised) == ((), True)
    assert fit == lsqfit.fit(x=x, y=y, model=name, errors="classical")


@pytest.mark.parametrize("name", ["sine", "decay"])
def test_unix_time_is_reported_about_the_users_origin(name):
    (function, truth), x = NAMED[name], np.arange(80) / 8
    near, far = (lsqfit.fit(x=x + origin, y=noisy(function, truth, x), model=name) for origin in (0, 2**30))
    assert (far.sse, far.warnings) == (close(near.sse, digits=9), ())
    a, rate, *rest = estimates(far)
    if name == "sine":
        assert far.predict(2**30 + 1)["fit"][0] == pytest.approx(function(2**30 + 1, a, rate, *rest), abs=1e-4)
    else:
        assert float(a.ln()) == close(np.log(estimates(near)[0]) + 2**30 / rate, digits=12)


def test_a_linear_formula_needs_no_search():
    fit = lsqfit.fit(SAMPLES / "line.csv", model="k*(load - 1) + c + load")
    intercept, slope = estimates(lsqfit.fit(SAMPLES / "line.csv"))
    assert (fit.arithmetic, fit.model.linearised) == ("exact", False)
    assert estimates(fit) == close([slope - 1, intercept + slope - 1], digits=14)


@pytest.mark.parametrize("start", ["A=900,tau=20,B=0", "tau=300", "B=1"])
def test_start_values_lead_to_the_same_digits(start):
    expected = estimates(lsqfit.fit(SAMPLES / "decay.csv", **DECAY))
    assert estimates(lsqfit.fit(SAMPLES / "decay.csv", start=start, **DECAY)) == close(expected, digits=11)


def test_starts_choose_among_equal_minima_but_cannot_hold_a_worse_one():
    x = np.linspace(0, 10, 90)
    options = {"x": x, "y": noisy(*NAMED["sine"], x), "model": "a*sin(w*x + p) + c"}
    assert estimates(lsqfit.fit(start="a=2,w=-7.5,p=0,c=1", **options))[1] == close(-7.5, digits=2)
    poor = lsqfit.fit(start="a=1,w=1,p=1,c=1", **options)
    assert (estimates(poor)[1], codes(poor)) == (close(7.5, digits=2), ["start-overruled"])


def test_an_active_bound_equals_fixing_there():
    bounded, fixed = (
        lsqfit.fit(SAMPLES / "decay.csv", **DECAY, **each) for each in ({"bounds": "B=:20"}, {"fix": "B=20"})
    )
    assert estimates(bounded) == close(estimates(fixed), digits=10)
    assert (codes(bounded), codes(fixed), fixed.dof, std_errors(fixed)[2]) == (["bound-active"], [], 11, None)


def test_derived_values_carry_their_errors():
    fit = lsqfit.fit(SAMPLES / "decay.csv", derive=["half=tau*ln(2)", "top=A + B"], **DECAY)
    (a_a, _, a_b), _, (_, _, b_b) = fit.covariance
    assert [each.std_error for each in fit.derived] == close(
        [std_errors(fit)[1] * np.log(2), np.sqrt(a_a + 2 * a_b + b_b)], digits=13
    )


def test_parameters_that_cannot_be_told_apart_are_named():
    fit = lsqfit.fit(SAMPLES / "decay.csv", y="counts", model="a*b*exp(-k*t)", derive="ab=a*b")
    plain = lsqfit.fit(SAMPLES / "decay.csv", y="counts", model="a*exp(-k*t)")
    assert "a and b cannot be told apart" in fit.warnings[0].message
    assert std_errors(fit) == [None, None, close(std_errors(plain)[1], digits=8)]
    assert fit.derived[0].std_error == close(std_errors(plain)[0], digits=8)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("jitter", [0, 0.003])
def test_the_lowest_frequency_that_fits_is_reported(jitter, seed):
    rng = np.random.default_rng(seed)
    x = np.arange(200) + rng.normal(0, jitter, 200)
    assert estimates(lsqfit.fit(x=x, y=np.sin(2.3 * x) + rng.normal(0, 0.2, 200), model="sine"))[1] == close(
        2.3, digits=3
    )


def test_a_pole_within_the_data_is_mentioned():
    x = np.arange(1, 9)
    assert codes(lsqfit.fit(x=x, y=2 * x / (x - 3.5), model="michaelis-menten")) == ["pole"]


@pytest.mark.parametrize(("model", "order"), [("b/(x-c)^2", 2), ("b*(x-c)^-1", 1), ("b/abs(2*(x-c))^2", 2)])
def test_so_is_a_pole_whose_denominator_is_a_power(model, order):
    x = np.arange(1, 9)
    assert codes(lsqfit.fit(x=x, y=2 / (x - 3.4) ** order, model=model)) == ["pole"]


def test_a_rival_minimum_is_mentioned():
    x, peak = np.linspace(0, 10, 101), NAMED["gaussian"][0]
    assert "rival-minimum" in codes(
        lsqfit.fit(x=x, y=peak(x, 1, 3, 0.3, 0) + peak(x, 1.002, 7, 0.3, 0), model="gaussian")
    )


@pytest.mark.parametrize(("model", "message"), [("decay", "does not converge"), ("sqrt(-1 - a^2)*x", "undefined")])
def test_no_trustworthy_fit_has_status_3_and_saves_nothing(run, model, message):
    result = run("fit", "--model", model, "--save", "m.json", stdin="x,y\n1,2\n2,4\n3,6\n4,8\n5,10\n", status=3)
    assert message in result.stderr
    assert (result.stdout, os.listdir()) == ("", [])


def test_errors_keep_their_digits_when_the_residuals_are_near_the_rounding_of_y():
    x = np.arange(1, 21) / 4
    wobble = (np.arange(20) % 3 - 1) * 1e-13
    rows = {"x": x, "y": (1.1 * x**2 + 0.3 * x + wobble).round(13)}
    exact = lsqfit.fit(rows, basis="x^2, x", through_origin=True)
    found = lsqfit.fit(rows, model="a*x*(x + b)")
    assert found.sse == close(exact.sse, digits=10)
    assert std_errors(found)[0] == close(std_errors(exact)[0], digits=10)


@pytest.mark.parametrize("robust", [False, True])
def test_repeating_the_rows_many_times_changes_no_estimate(robust):
    x = np.linspace(0, 10, 40)
    y = 5 * np.exp(-x / 2) + 1 + 0.02 * np.sin(7 * x)
    once = lsqfit.fit(x=x, y=y, model="decay")
    often = lsqfit.fit(x=np.tile(x, 1229), y=np.tile(y, 1229), model="decay", robust=robust)
    assert estimates(often) == close(estimates(once), digits=10)
    assert often.sse == close(1229 * once.sse, digits=10)


def test_a_test_of_text_acts_as_a_column_of_zeros_and_ones():
    x, is_treated = np.tile(np.arange(1.0, 11), 2), np.arange(20) >= 10
    y = noisy(lambda x: (9 + 4 * is_treated) * x / (2 + x), [], x)
    rows = {"x": x, "y": y, "state": np.where(is_treated, "treated", "plain"), "flag": 1 * is_treated}
    by_text, by_number = (
        lsqfit.fit(rows, y="y", model=f"(v + d*{test})*x/(k + x)") for test in ('(state == "treated")', "flag")
    )
    assert (estimates(by_text), std_errors(by_text)) == (estimates(by_number), std_errors(by_number))


@pytest.mark.parametrize("seed", range(3))
def test_amplitudes_inside_a_root_need_no_start(seed):
    formula = "sqrt(1 + a*x^2/(x^2-p) + b*x^2/(x^2-q) + c*x^2/(x^2-r))"
    glass = hard_fits.Problem("glass", formula, "a=1.04 p=0.006 b=0.23 q=0.02 c=1.01 r=104", 0.25, 2.5, 24, 1e-4)
    ((_, outcome, _),) = hard_fits.outcomes([glass], range(seed, seed + 1))
    assert outcome == "solved"


@pytest.mark.parametrize("seed", [13, 14, 15])
def test_a_steep_product_is_found_under_relative_weights(seed):
    x = np.linspace(800, 1400, 9)
    curve, errors = 1e-3 * np.exp(9000 / (x - 520)), np.random.default_rng(seed).normal(size=9)
    data = {"x": x, "y": curve * (1 + 0.05 * errors), "error": 0.05 * curve}
    assert lsqfit.fit(data, x="x", y="y", sigma="error", model="a*exp(b/(x - c))").sse <= errors @ errors


def test_an_amplitude_s_interval_may_pass_the_range_of_any_number():
    fit = lsqfit.fit(x=1e9 + np.arange(4), y=[-0.98, -0.64, 1.5, -0.82], model="a*x^b")
    assert fit.coefficients["a"].low is None


@pytest.mark.parametrize("baseline", ["b + d*x", "x*d - b", "b - d*x + e2*x^2"])
def test_a_peak_on_a_sloping_baseline_is_the_same_on_unix_time(baseline):
    x = np.linspace(0, 600, 51)
    y = 5 * np.exp(-(((x - 200) / 25) ** 2)) + 0.01 * x + np.random.default_rng(0).normal(0, 0.2, 51)
    options = {"model": f"a*exp(-((x - m)/s)^2) + {baseline}", "bounds": "d=0:" if baseline == "b + d*x" else None}
    near, far = (lsqfit.fit(x=x + zero, y=y, **options) for zero in (0, 1.79e9))
    assert far.sse == close(near.sse, digits=8)

    def baseline_at(fit, x):
        values = {each.name: each.estimate for each in fit.coefficients}
        return eval(baseline.replace("^", "**"), values | {"x": x})

    assert baseline_at(far, 1.79e9) == pytest.approx(baseline_at(near, 0), abs=0.01)
