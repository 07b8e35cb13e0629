"""A kink, a flat stretch or an edge is a minimum. A valley without end is not, and a failure names its cause."""

import numpy as np
import pytest
from scipy import special

import lsqfit
from tests.support import close, codes, estimates, table

X = np.arange(20.0)


def noise(seed, sd, rows=20):
    return np.random.default_rng(seed).normal(0, sd, rows)


def fitted(model, y, x=X, **options):
    return lsqfit.fit(x=x, y=y, model=model, errors="classical", **options)


def least_sse(y, *columns):
    design = np.column_stack([np.ones(len(y)), *columns])
    return ((y - design @ np.linalg.lstsq(design, y)[0]) ** 2).sum()


@pytest.mark.parametrize("model", ["a + b*x + d*abs(x-k)", "a + b*x + d*(x-k)*(x>k)", "max(a + b*x, c + d*x)"])
def test_a_break_on_a_data_point_is_found_exactly(model):
    y = abs(X - 8) - 2 * (X == 8) + noise(0, 0.2)
    fit = fitted(model, y)
    assert (fit.sse, codes(fit)) == (close(least_sse(y, X, abs(X - 8)), digits=12), [])


@pytest.mark.parametrize("seed", [1, 3, 4])
def test_a_faint_break_is_in_the_best_of_all_gaps(seed):
    x = np.linspace(0, 20, 3000)
    y = 0.02 * abs(x - 8) + noise(seed, 1, len(x))
    best = min(least_sse(y, x, abs(x - k)) for k in x)
    assert fitted("a + b*x + d*abs(x-k)", y, x).sse <= best * (1 + 1e-12)


def test_a_sharp_step_lies_midway_between_two_rows_and_may_be_anywhere_there():
    fit = fitted("a + b*(x>k)", (X > 7) + noise(0, 0.05))
    place = fit.coefficients[2]
    assert (place.estimate, place.std_error, fit.dof, codes(fit)) == (7.5, close(0.25, digits=9), 17, [])


def test_the_interval_of_a_blurred_step_holds_the_truth():
    x, held = np.linspace(0, 1, 60), 0
    for seed in range(20):
        place = fitted("a + b*(x>k)", (x > 0.4) + noise(seed, 0.6, len(x)), x).coefficients[2]
        held += place.low < 0.4 < place.high
    assert held >= 18


def test_a_step_in_many_rows_is_in_the_best_gap():
    x = np.arange(40_000.0)
    y = 0.2 * (x > 15_000) + noise(0, 1, len(x))
    gains = np.cumsum(y - y.mean())[:-1] ** 2 / (x[1:] * (len(x) - x[1:]))
    assert estimates(fitted("a + b*(x>k)", y, x))[2] == gains.argmax() + 0.5


def test_a_minimum_at_the_edge_of_the_domain_is_reported_as_that():
    y = 2 * np.sqrt(X) - (X == 0) + noise(0, 0.1)
    fit = fitted("a + b*sqrt(x-k)", y, X + 0.3)
    assert (estimates(fit)[2], fit.sse) == (close(0.3, digits=13), close(least_sse(y, np.sqrt(X)), digits=7))
    assert "where x - k reaches 0" in fit.warnings[0].message


def test_a_minimum_where_two_rates_meet_is_no_runaway():
    y = X**1.2 * np.exp(-X / 3)  # it rises more slowly than any two rates allow
    limit = fitted("a*x*exp(-k*x)", y)
    fit = fitted("a*(exp(-k*x) - exp(-l*x))/(l - k)", y)
    assert (fit.sse, estimates(fit)[1]) == (close(limit.sse, digits=8), close(estimates(limit)[1], digits=4))
    with pytest.raises(lsqfit.FitError, match="does not converge"):
        fitted("a*(exp(-k*x) - exp(-l*x))", y)


@pytest.mark.parametrize(
    ("model", "y", "options"),
    [
        ("a*x/(b + x)", 2 * X, {}),
        ("a*x/(b + x)", X + 0.01 * X**2 + noise(0, 0.1), {"bounds": "a=1:,b=1:"}),
        ("a*x/(b + x)", 1e200 * X, {}),
        ("logistic", 1.0 * (X > 9), {}),
        *(
            ("logistic", (X > 9) + 0.4 * (X == 9) - 0.1 * (X == 8) + 0.1 * (X == 10) + noise(n, 0.02), {})
            for n in range(3)
        ),
        *(("logistic", (X > 9) + noise(seed, 0.05), {}) for seed in (7, 31)),
        ("1 - exp(-k*x)", np.minimum(X, 1) + 0.1 * (X == 1), {}),
        ("1 - exp(-x/tau)", np.minimum(X, 1) + 0.1 * (X == 1), {}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_runaway_is_refused_however_far_it_has_run(model, y, options):
    with pytest.raises(lsqfit.FitError, match="goes on improving"):
        fitted(model, y, **options)


@pytest.mark.parametrize("model", ["a*exp(b - k*x)", "a*exp(-b*k*x)", "a*exp(-(x - b)/t)", "a/(b + k*x)"])
def test_a_spare_parameter_is_no_runaway(model):
    assert codes(fitted(model, 3 * np.exp(-X / 4) + noise(0, 0.02))) == ["rank-deficient"]


def test_a_model_that_cannot_reach_the_data_gets_the_blame():
    with pytest.raises(lsqfit.FitError, match=r"cannot reach the data.* between 0 and 1, .* from 50 to 69"):
        fitted("1 - exp(-k*x)", 50 + X)


def test_a_row_that_gives_zero_over_zero_is_named_and_the_advice_works(run):
    path = table(x=X - 3, y=np.sinc((X - 3) / 4) + noise(0, 0.01))
    message = run("fit", path, "--model", "a*sin(k*x)/(k*x)", status=1).stderr
    assert all(part in " ".join(message.split()) for part in ("line 5", "0/0 at x = 0", "sinc(u)"))
    assert estimates(lsqfit.fit(path, model="a*sinc(k*x)")) == close([1, np.pi / 4], digits=1)


def test_one_less_erf_keeps_its_digits_in_the_tail():
    y = 3 * special.erfcx(X / 2)
    assert estimates(fitted("a*exp((x/s)^2)*(1 - erf(x/s))", y)) == close([3, 2], digits=10)


def test_other_cancellation_is_named():
    y = special.erfcx(X / 2) + noise(0, 1e-3)
    with pytest.raises(lsqfit.FitError, match=r"2 - 2\*erf\(x/s\) cancels"):
        fitted("a*exp(x^2/t)*(2 - 2*erf(x/s))", y)


def test_a_response_without_a_plateau_is_a_runaway_and_no_cancellation():
    dose = np.repeat([0, 0.01, 0.1, 0.3, 1, 3, 10], 2)
    with pytest.raises(lsqfit.FitError, match="drifts"):
        lsqfit.fit(x=dose, y=100 - 5 * dose**0.7 - 0.02 * dose**2 + np.tile([1, -1], 7), model="4pl")


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("model", "wave"), [("sign(sin(w*x + p))", np.sign), ("(sin(w*x + p) > d)", lambda s: s > 0.5)]
)
def test_jumps_that_several_parameters_place_are_found_with_errors_that_hold(model, wave, seed):
    rng = np.random.default_rng(seed)
    x, errors = np.sort(rng.uniform(0, 20, 300)), rng.normal(0, 0.2, 300)
    fit = lsqfit.fit(x=x, y=2 * wave(np.sin(1.7 * x + seed)) + errors, model=f"a*{model} + c")
    frequency = fit.coefficients["w"]
    assert fit.sse <= errors @ errors
    assert abs(frequency.estimate - 1.7) < 1.5 * (frequency.high - frequency.estimate) < 0.05


@pytest.mark.parametrize("seed", range(6))
def test_a_sawtooth_s_delay_stays_in_reach_though_the_offset_has_its_slope(seed):
    rng = np.random.default_rng(seed)
    x, errors = np.sort(rng.uniform(0, 20, 300)), rng.normal(0, 0.05, 300)
    y = 3 * ((x - 1) / 4.15 % 1) + 1 + errors
    fit = lsqfit.fit(x=x, y=y, model="a*((x - t)/T - floor((x - t)/T)) + c", errors="classical")
    assert fit.sse <= errors @ errors
    assert abs(fit.coefficients["t"].estimate) < 1e3
