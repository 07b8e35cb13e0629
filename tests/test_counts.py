"""Counts and yes-or-no data. The oracle writes out the likelihood, and hands it to scipy."""

import json
import math
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.optimize import brentq, minimize, root
from scipy.special import expit, xlogy

import lsqfit
from tests.support import close, codes, estimates, in_process, saved, std_errors

RISE = stats.chi2.ppf(0.95, 1)
GAUSSIAN = "a*exp(-(x-mu)^2/(2*s^2))"
PEAK = [0, 0, 0, 0, 0, 1, 2, 9, 19, 15, 22, 12, 8, 3, 1, 0, 0, 0, 0, 0]


def trial(seed=0, rows=150):
    rng = np.random.default_rng(seed)
    x, arm, size = rng.uniform(0, 4, rows).round(3), rng.choice(["a", "b", "c"], rows), rng.integers(1, 9, rows)
    link = -1.5 + 0.7 * x + 0.6 * (arm == "b")
    outcomes = {"ill": rng.binomial(1, expit(link)), "dead": rng.binomial(size, expit(link))}
    return pd.DataFrame({"x": x, "arm": arm, "size": size, **outcomes, "events": rng.poisson(size * np.exp(link))})


class Oracle:
    def __init__(self, columns, y, family, size=1):
        self.columns, self.y, self.size = np.array(columns, float).T, np.asarray(y), np.asarray(size)
        self.mean, self.is_binomial = expit if family == "binomial" else np.exp, family == "binomial"
        self.estimates = self.fitted(self.columns)
        share = self.mean(self.columns @ self.estimates)
        self.variances = self.size * share * (1 - share * self.is_binomial)
        self.residuals = self.y - self.size * share
        self.covariance = np.linalg.inv(self.columns.T * self.variances @ self.columns)
        self.errors, self.log = np.sqrt(np.diag(self.covariance)), self.log_at(share)
        self.deviance = 2 * (self.log_at(self.y / self.size) - self.log)

    def fitted(self, columns, offset=0):
        def score(estimates):
            return (self.y - self.size * self.mean(columns @ estimates + offset)) @ columns

        return root(score, np.zeros(columns.shape[1]), method="lm", tol=1e-15).x

    def log_at(self, share):
        if self.is_binomial:
            return stats.binom.logpmf(self.y, self.size, share).sum()
        return stats.poisson.logpmf(self.y, self.size * share).sum()

    def rise(self, place, value):
        others, offset = np.delete(self.columns, place, 1), value * self.columns[:, place]
        return 2 * (self.log - self.log_at(self.mean(others @ self.fitted(others, offset) + offset)))


def terms(data):
    return [data.x**0, data.x, data.arm == "b", data.arm == "c"]


def deviance_of(y, means):
    return 2 * np.sum(xlogy(y, np.divide(y, np.maximum(means, 1e-300))) - y + means)


KINDS = [
    ("ill", "binomial", {}),
    ("dead", "binomial", {"trials": "size"}),
    ("events", "poisson", {}),
    ("events", "poisson", {"exposure": "size"}),
]


@pytest.mark.parametrize(("y", "family", "size"), KINDS)
def test_terms_give_the_maximum_likelihood_and_its_profile(y, family, size):
    data = trial()
    fit = lsqfit.fit(data, x="x,arm", y=y, family=family, errors="profile", **size)
    oracle = Oracle(terms(data), data[y], family, data["size"] if size else 1)
    constant = Oracle([data.x**0], data[y], family, oracle.size)
    assert (estimates(fit), std_errors(fit)) == (close(oracle.estimates, digits=9), close(oracle.errors, digits=9))
    assert [fit.deviance, fit.null_deviance] == close([oracle.deviance, constant.deviance], digits=11)
    assert [fit.log_likelihood, fit.aic] == close([oracle.log, 8 - 2 * oracle.log], digits=11)
    assert fit.f * 3 == close(constant.deviance - oracle.deviance, digits=9)
    for place, each in enumerate(fit.coefficients):
        assert [oracle.rise(place, each.low), oracle.rise(place, each.high)] == close([RISE] * 2, digits=4)
    slope = fit.coefficients["x"]
    assert fit.ratios["x"][1:] == close(np.exp([slope.estimate, slope.low, slope.high]), digits=12)


def test_timestamps_keep_their_digits():
    data = trial()
    near, far = (lsqfit.fit(x=data.x * 1000 + shift, y=data.ill, family="binomial") for shift in (0, 1.7e9))
    assert far.coefficients[1][1:7] == close(near.coefficients[1][1:7], digits=6)


def test_a_table_of_two_rows_has_the_odds_ratio_of_its_cells_and_an_interval():
    fit = lsqfit.fit({"x": [0, 1], "y": [3, 9], "n": [20, 18]}, family="binomial", trials="n")
    oracle, slope = Oracle([[1, 1], [0, 1]], [3, 9], "binomial", [20, 18]), fit.coefficients[1]
    assert fit.ratios[0].estimate == close(17 / 3, digits=10)
    assert [oracle.rise(1, slope.low), oracle.rise(1, slope.high)] == close([RISE] * 2, digits=3)
    assert not fit.warnings


def test_huge_counts_keep_the_deviance():
    x = np.arange(12.0)
    y = np.rint(1e13 * np.exp(x / 20) + 3e6 * np.sin(5 * x))
    fit = lsqfit.fit(x=x, y=y, family="poisson", errors="classical")
    assert fit.deviance == close(fit.sse, digits=5)


@pytest.mark.parametrize("arguments", [{}, {"model": "a + b*x"}, {"model": "exp"}])
def test_long_input_gives_the_answer_of_its_totals(arguments):
    """Poisson counts at one x add up, and their exposures with them."""
    rng, x = np.random.default_rng(0), np.arange(300_000) % 50 / 10
    rows = pd.DataFrame({"x": x, "y": rng.poisson(0.3 + 0.2 * x), "t": 1})
    totals = rows.groupby("x", as_index=False).sum()
    long, short = (
        lsqfit.fit(each, x="x", y="y", family="poisson", exposure="t", errors="classical", **arguments)
        for each in (rows, totals)
    )
    assert (estimates(long), std_errors(long)) == (
        close(estimates(short), digits=6),
        close(std_errors(short), digits=5),
    )


def test_rare_events_in_long_input_have_their_digits_and_their_profile():
    x, y = np.linspace(0, 1, 200_000), np.zeros(200_000)
    y[[70_001, 150_003]] = 1
    fit, oracle = lsqfit.fit(x=x, y=y, family="binomial"), Oracle([x**0, x], y, "binomial")
    assert (estimates(fit), std_errors(fit)) == (close(oracle.estimates, digits=7), close(oracle.errors, digits=4))
    assert [oracle.rise(1, end) for end in fit.coefficients[1][5:7]] == close([RISE] * 2, digits=2)


@pytest.mark.parametrize(("rows", "intervals"), [(150_001, "profile"), (400_000, "linearised")])
def test_a_formula_finds_rare_events_in_long_input(rows, intervals):
    x, y = np.linspace(0, 10, rows), np.zeros(rows)
    y[[1, rows // 15, rows // 7, rows // 3]] = 1
    (intercept, slope), fit = (
        Oracle([x**0, x], y, "poisson").estimates,
        lsqfit.fit(x=x, y=y, family="poisson", model="exp"),
    )
    assert estimates(fit) == close([np.exp(intercept), slope], digits=5)
    assert fit.model.intervals == intervals


@pytest.mark.parametrize("rows", [1000, 30_000])
def test_rare_events_have_one_profile_by_formula_and_by_link(rows):
    x, y = np.linspace(0, 10, rows), np.zeros(rows)
    y[[1, rows // 15, rows // 7, rows // 3]] = 1
    fit, oracle = lsqfit.fit(x=x, y=y, family="poisson", model="exp"), Oracle([x**0, x], y, "poisson")
    assert [oracle.rise(1, end) for end in fit.coefficients[1][5:7]] == close([RISE] * 2, digits=3)


def test_a_pair_of_levels_that_the_sample_lacks_is_fitted_or_found_separated():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.choice([(0, 0), (0, 1), (1, 0)], 400_000), columns=["a", "b"])
    data["y"] = rng.poisson(1, len(data))
    data.loc[[77_777, 234_567]] = 1, 1, 400
    fit = lsqfit.fit(data, basis="a, b, a*b", y="y", family="poisson", errors="classical")
    assert sum(estimates(fit)) == close(math.log(400), digits=8)
    with pytest.raises(lsqfit.FitError, match=r"separated: a\*b can"):
        lsqfit.fit(data, basis="a, b, a*b", y="y == 1", family="binomial")


def test_a_first_step_that_overshoots_is_halved():
    x, y = np.array([0, 1, 2, 3, 4, 5, 60.0]), np.array([0, 0, 3, 90, 400, 3000, 0])
    fit = lsqfit.fit(x=x, y=y, degree=2, family="poisson", errors="classical")
    means = np.exp(np.polyval(estimates(fit)[::-1], x))
    assert (y - means) @ np.vander(x, 3) == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize(
    ("y", "model", "curve", "start"),
    [
        (PEAK, GAUSSIAN, lambda x, a, mu, s: a * np.exp(-((x - mu) ** 2) / (2 * s * s)), [20, 10, 2]),
        (
            [1, 0, *PEAK, 1],
            "gaussian",
            lambda x, a, mu, s, c: a * np.exp(-((x - mu) ** 2) / 2 / s**2) + c,
            [20, 12, 2, 1],
        ),
        ([1, 1, 2, 1, 3, 4, 7, 9, 15, 24], "line", lambda x, a, b: a + b * x, [1, 1]),
    ],
)
def test_a_mean_that_least_squares_would_take_below_zero(y, model, curve, start):
    x, y = np.arange(1.0, len(y) + 1), np.array(y)
    fit = lsqfit.fit(x=x, y=y, model=model, sigma="sqrt(fit)", errors="classical")
    settings = {"method": "Nelder-Mead", "options": {"xatol": 1e-9, "fatol": 1e-13, "maxiter": 9000}}
    best = minimize(lambda p: deviance_of(y, curve(x, *p)) if curve(x, *p).min() > 0 else math.inf, start, **settings)
    assert (estimates(fit), fit.deviance) == (close(best.x, digits=5), close(best.fun, digits=9))


def test_a_peak_of_nine_counts_is_not_a_spike_at_the_fullest_bin():
    x, y = np.arange(60.0), np.bincount([19, 24, 24, 24, 26, 26, 27, 31, 35], minlength=60)
    fit, places = lsqfit.fit(x=x, y=y, model="gaussian", family="poisson"), np.repeat(x, y)
    assert [fit.params[name] for name in ("mu", "sigma", "c")] == close([places.mean(), places.std(), 0], digits=6)


def test_a_break_that_rests_on_a_row_has_all_its_digits():
    x = np.arange(60.0)
    y = np.random.default_rng([1, 0]).poisson(1 + 0.5 * np.maximum(x - 30, 0))
    fit = lsqfit.fit(x=x, y=y, model="segmented", family="poisson")
    held = lsqfit.fit(x=x, y=y, basis="min(x - 30, 0), max(x - 30, 0)", sigma="sqrt(fit)")
    assert [fit.params[name] for name in ("a", "b1", "b2", "x0")] == close([*estimates(held), 30], digits=6)


def test_start_values_cannot_hold_the_fit_at_a_worse_peak():
    y = [*PEAK, *[0] * 10, 1, 3, 1, *[0] * 10]
    fit = lsqfit.fit(x=range(len(y)), y=y, model="gaussian", family="poisson", start={"mu": 31, "sigma": 0.7})
    assert (round(fit.params["mu"]), "start-overruled" in codes(fit)) == (9, True)


def test_a_peak_that_runs_off_down_a_decay_is_no_fit():
    x = np.arange(1.0, 41)
    with pytest.raises(lsqfit.FitError, match="does not converge"):
        lsqfit.fit(
            x=x, y=np.random.default_rng(1).poisson(5 + 200 * np.exp(-x / 8)), model="gaussian", family="poisson"
        )


def test_the_minimum_of_a_sample_is_no_rival_to_that_of_all_rows():
    rng = np.random.default_rng(0)
    x = rng.normal(size=200_000)
    y = rng.poisson(20 * np.exp(-10 * x * x) + 0.01)
    assert not lsqfit.fit(x=x, y=y, model="gaussian", family="poisson", errors="classical").warnings


def test_a_peak_on_no_background_has_a_background_of_zero():
    x = np.arange(len(PEAK))
    fit, without = (lsqfit.fit(x=x, y=PEAK, model=each, family="poisson") for each in ("gaussian", GAUSSIAN))
    background = fit.coefficients["c"]
    assert (codes(fit), codes(without)) == (["bound-active"], [])
    assert estimates(fit)[:3] == close(estimates(without), digits=7)
    assert (background.estimate, background.low) == (0, 0)
    assert 0.1 < background.high < 0.5  # about 1.92 counts, over the nine bins that are empty


def test_a_line_that_rests_on_zero_keeps_a_band_and_a_profile():
    x, y = np.arange(1.0, 11), np.array([0, 0, 1, 4, 5, 3, 4, 8, 3, 10])
    fit = lsqfit.fit(x=x, y=y, sigma="sqrt(fit)", errors="profile", at=[0, 1])
    assert estimates(fit) == close([-38 / 45, 38 / 45], digits=6)
    assert codes(fit) == ["bound-active", "extrapolation"]
    assert [(each.fit, each.confidence_low) for each in fit.predictions] == [(0, 0)] * 2
    assert fit.predictions[1].confidence_high > 0.5
    low = fit.coefficients[1].low
    least = min(deviance_of(y, start + low * (x - 1)) for start in np.linspace(1e-9, 2, 4001))
    assert least - fit.deviance == close(RISE, digits=2)


def test_an_intercept_that_rests_on_zero_is_zero():
    intercept = lsqfit.fit(x=range(10), y=[0, 0, 1, 4, 5, 3, 4, 8, 3, 10], sigma="sqrt(fit)").coefficients[0]
    assert (intercept.estimate, intercept.low) == (0, 0)


def test_a_constant_y_has_nothing_to_explain():
    fit = lsqfit.fit(x=range(200), y=[3] * 200, family="poisson")
    assert (fit.null_deviance, fit.r2) == (0, None)


def test_scaled_errors_predict_alike_in_any_unit():
    data = trial()
    found = [
        lsqfit.fit(x=data.x, y=(data.events + 5) * unit, sigma="sqrt(fit)", scale_errors=True, errors="profile", at=2)
        for unit in (1e-3, 1e-9)
    ]
    milli, nano = ([each.prediction_low, each.prediction_high] for fit in found for each in fit.predictions)
    assert np.multiply(nano, 1e6) == close(milli, digits=6)


@pytest.mark.parametrize(("y", "model"), [(PEAK, "gaussian"), ([0, 0, 1, 4, 5, 3, 4, 8, 3, 10], "line")])
@pytest.mark.parametrize("unit", [1e-3, 1e-9])
def test_a_fit_at_the_edge_with_scaled_errors_is_alike_in_any_unit(y, model, unit):
    whole, small = (
        lsqfit.fit(x=range(len(y)), y=np.multiply(y, each), model=model, sigma="sqrt(fit)", scale_errors=True)
        for each in (1, unit)
    )
    ends = [np.divide(each.coefficients[1][5:7], each.coefficients[1].estimate) for each in (whole, small)]
    assert (ends[1], small.sse, codes(small)) == (
        close(ends[0], digits=3),
        close(whole.sse * unit, digits=4),
        codes(whole),
    )


def test_expected_counts_give_back_their_curve():
    x = np.arange(30.0)
    fit = lsqfit.fit(x=x, y=0.5 * np.exp(-((x - 12) ** 2) / 8), model=GAUSSIAN, sigma="sqrt(fit)")
    assert estimates(fit) == close([0.5, 12, 2], digits=7)


def test_a_curve_that_cannot_be_positive_names_its_row():
    with pytest.raises(lsqfit.DataError, match="line 2: the model is 0 or less"):
        lsqfit.fit(saved("x,y\n0,2\n1,3\n2,5\n3,9\n"), through_origin=True, sigma="sqrt(fit)")


def test_predictions_are_probabilities_and_a_dose_has_fiellers_interval():
    data = trial()
    fit = lsqfit.fit(
        data, x="x", y="dead", family="binomial", trials="size", errors="classical", at=[-40, 40], at_y=0.9
    )
    oracle = Oracle(terms(data)[:2], data.dead, "binomial", data["size"])

    def excess(x):
        point = np.array([1, x])
        return (point @ oracle.estimates - math.log(9)) ** 2 - RISE * point @ oracle.covariance @ point

    (found,) = fit.inverse
    assert found.x == close((math.log(9) - oracle.estimates[0]) / oracle.estimates[1], digits=9)
    assert [found.low, found.high] == close([brentq(excess, 0, found.x), brentq(excess, found.x, 30)], digits=7)
    assert all(0 <= each.confidence_low <= each.fit <= each.confidence_high <= 1 for each in fit.predictions)


@pytest.mark.parametrize(("y", "family", "size"), KINDS)
@pytest.mark.parametrize("model", [{"basis": "x, arm"}, {"x": "x", "model": "c*x/(k + x)"}])
def test_saved_and_emitted_models_predict_alike(y, family, size, model):
    data = trial()
    fit = lsqfit.fit(data, y=y, family=family, **size, **model) if "basis" in model or y != "events" else None
    fit = fit or lsqfit.fit(data, x="x", y=y, family=family, model="exp", **size)
    fit.save("model.json")
    found, code = lsqfit.load("model.json").predict(data), {}
    exec(fit.emit("python"), code)
    inputs = data[["x", "arm"] if "basis" in model else ["x"]].to_numpy().tolist()
    assert found["fit"] == close([code["f"](*row) for row in inputs], digits=12)
    assert found["fit"] == close(fit.residuals()["fitted"].to_numpy(), digits=12)


def test_leverages_are_those_of_the_weighted_design():
    data = trial()
    rows = lsqfit.fit(data, x="x,arm", y="ill", family="binomial").residuals()
    oracle = Oracle(terms(data), data.ill, "binomial")
    leverages = np.einsum("ij,jk,ik,i->i", oracle.columns, oracle.covariance, oracle.columns, oracle.variances)
    assert rows["leverage"].to_numpy() == close(leverages, digits=8)
    assert rows["residual"].to_numpy() == close(oracle.residuals, digits=8)
    standard = oracle.residuals / np.sqrt(oracle.variances * (1 - leverages))
    assert rows["studentized"].to_numpy() == close(standard, digits=8)
    assert rows["cooks"].to_numpy() == close(standard**2 * leverages / (1 - leverages) / 4, digits=8)


@pytest.mark.parametrize("spike", [0, 30])
def test_a_robust_fit_keeps_a_peak_among_empty_bins(spike):
    y = [*PEAK, *[0] * 15, spike, *[0] * 4]
    fit = lsqfit.fit(x=range(40), y=y, model="gaussian", sigma="sqrt(fit)", robust=True)
    assert ([each.line for each in fit.discounted], round(fit.params["mu"])) == ([36] * bool(spike), 9)


def test_a_shared_slope_is_that_of_one_fit_with_a_level_for_each_group():
    data = trial()
    options = {"y": "dead", "family": "binomial", "trials": "size", "errors": "classical"}
    groups, one = lsqfit.fit(data, x="x", by="arm", share="slope", **options), lsqfit.fit(data, x="x,arm", **options)
    apart = sum(each.fit.deviance for each in lsqfit.fit(data, x="x", by="arm", **options).groups)
    assert groups.shared["x"][1:3] == close(one.coefficients["x"][1:3], digits=8)
    assert [groups.deviance, sum(each.fit.deviance for each in groups.groups)] == close([one.deviance] * 2, digits=10)
    assert groups.share_test.p == close(stats.chi2.sf(one.deviance - apart, 2), digits=6)


@pytest.mark.parametrize("seed", range(3))
def test_single_trials_test_a_shared_slope_by_the_plain_likelihood_ratio(seed):
    options = {"x": "x", "y": "ill", "family": "binomial", "by": "arm", "errors": "classical"}
    joint, apart = (lsqfit.fit(trial(seed), share=each, **options) for each in ("slope", None))
    fall = joint.deviance - sum(each.fit.deviance for each in apart.groups)
    assert joint.share_test.p == close(stats.chi2.sf(fall, 2), digits=6)


def test_a_shared_formula_is_the_same_model_as_the_link_gives():
    data = trial()
    options = {"y": "dead", "family": "binomial", "trials": "size", "errors": "profile"}
    formula = lsqfit.fit(data, x="x", by="arm", model="1/(1 + exp(-a - b*x))", share="b", **options)
    one = lsqfit.fit(data, x="x,arm", **options)
    assert formula.shared["b"][1:3] == close(one.coefficients["x"][1:3], digits=6)
    assert formula.shared["b"][5:7] == close(one.coefficients["x"][5:7], digits=3)


def test_sparse_peaks_share_their_width():
    rng, x = np.random.default_rng(7), np.arange(40.0)
    y = np.concatenate([rng.poisson(1.5 * np.exp(-((x - mu) ** 2) / 18) + 0.03) for mu in (14, 17, 20)])
    data = {"g": np.repeat(["a", "b", "c"], 40), "x": np.tile(x, 3), "y": y}
    fit = lsqfit.fit(data, x="x", y="y", by="g", model="gaussian", share="sigma,c", family="poisson")
    assert fit.shared["sigma"].low < 3 < fit.shared["sigma"].high < 5


def test_a_separated_group_fails_alone():
    data = trial()
    data.loc[data.arm == "c", "ill"] = 0
    for share in (None, "slope"):
        groups = lsqfit.fit(data, x="x", y="ill", family="binomial", by="arm", share=share).groups
        assert {each.name: "separation" in (each.error or "") for each in groups} == {"a": 0, "b": 0, "c": 1}


def test_copies_of_a_row_in_one_cluster_add_nothing():
    data = trial().reset_index()
    once, thrice = (
        lsqfit.fit(each, x="x", y="ill", family="binomial", cluster="index") for each in (data, pd.concat([data] * 3))
    )
    assert std_errors(thrice) == close(std_errors(once), digits=8)


@pytest.mark.parametrize("rows", [12, 200])
def test_overdispersion_widens_the_errors_at_least_as_far_as_quasi_likelihood(rows):
    rng = np.random.default_rng(1)
    x = rng.uniform(0, 2, rows)
    fit = lsqfit.fit(x=x, y=rng.poisson(np.exp(3 + 0.5 * x) * rng.gamma(4, 1 / 4, rows)), family="poisson")
    slope = fit.coefficients[1]
    assert (fit.errors, codes(fit)) == ("scatter", ["errors-widened"])
    assert 1 - 1e-9 <= slope.std_error / slope.classical_std_error / math.sqrt(fit.sse / fit.dof) < 1.3


def test_overdispersion_shows_in_counts_that_are_mostly_zero():
    rng = np.random.default_rng(0)
    fit = lsqfit.fit(x=rng.normal(size=600), y=rng.poisson(rng.gamma(0.5, 0.6, 600)), family="poisson")
    assert fit.errors == "scatter"


def test_clean_counts_pass_the_checks():
    fits = [lsqfit.fit(trial(seed, 80), x="x,arm", y=y, family=family, **size) for seed in range(20)
            for y, family, size in (*KINDS[:2], KINDS[3])]  # fmt: skip
    assert sum(bool(each.warnings) for each in fits) <= 3


def test_a_file_that_is_sorted_by_its_outcome_gets_no_warning():
    assert not lsqfit.fit(trial().sort_values("ill"), x="x,arm", y="ill", family="binomial").warnings


def test_a_row_that_the_curve_rules_out_is_named():
    fit = lsqfit.fit(x=range(40), y=[*PEAK, *[0] * 19, 2], model=GAUSSIAN, family="poisson")
    assert "row 40" in next(each.message for each in fit.warnings if each.code == "influential-row")


def test_the_degree_and_the_best_candidate_are_chosen_by_their_deviance():
    rng = np.random.default_rng(0)
    data = {"x": (x := rng.uniform(0, 10, 300)), "y": rng.poisson(np.exp(1 + 0.5 * x - 0.05 * x * x))}
    auto, compared = lsqfit.fit(data, family="poisson", degree="auto"), lsqfit.compare(data, family="poisson")
    line, parabola, cubic = compared.candidates[1:4]
    assert (auto.model.degree, compared.best, auto.deviance) == (2, parabola, close(parabola.deviance, digits=12))
    assert cubic.f_p == close(stats.chi2.sf(parabola.deviance - cubic.deviance, 1), digits=6)
    assert line.deviance == close(Oracle([x**0, x], data["y"], "poisson").deviance, digits=10)


def test_a_spline_follows_the_log_of_the_mean():
    rng, x = np.random.default_rng(0), np.linspace(0, 10, 500)
    fit = lsqfit.fit(x=x, y=rng.poisson(np.exp(2 + np.sin(x))), family="poisson", model="spline")
    assert fit.predict(x)["fit"] == pytest.approx(np.exp(2 + np.sin(x)), rel=0.3)


def test_two_words_count_as_0_and_1_even_from_a_pipe():
    data = trial()
    words = data.assign(ill=np.where(data.ill, "Yes", "No"))[["x", "ill"]].to_csv(index=False) + "1.5,\n"
    done = in_process("fit", "--family", "binomial", "--json", input=words, text=True)
    found, expected = json.loads(done.stdout), lsqfit.fit(data, x="x", y="ill", family="binomial")
    assert (found["model"]["y"], found["dropped"]) == ("P(ill = Yes)", 1)
    assert [each["estimate"] for each in found["coefficients"]] == close(estimates(expected), digits=12)


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        ("1,0\n2,0\n3,0\n4,1\n5,1\n", {"family": "binomial"}),
        ("1,0\n2,0\n3,0\n3,1\n4,1\n5,1\n", {"family": "binomial"}),
        ("1,1\n2,1\n3,1\n", {"family": "binomial"}),
        ("1,0\n2,0\n3,0\n4,1\n5,1\n6,1\n", {"family": "binomial", "model": "1/(1 + exp(-k*(x - m)))"}),
        ("a,0\na,0\nb,3\nb,5\n", {"family": "poisson", "x": "x"}),
    ],
)
def test_separation_is_a_fit_that_fails(rows, options):
    with pytest.raises(lsqfit.FitError, match="separat"):
        lsqfit.fit(saved("x,y\n" + rows), **options)


@pytest.mark.parametrize(("ill", "name"), [("x > 2", "x"), ("ill * (arm != 'a')", "arm=a")])
def test_separation_names_its_cause_and_not_all_that_runs_off(ill, name):
    data = trial()
    with pytest.raises(lsqfit.FitError, match=f"separated: {name} can tell"):
        lsqfit.fit(data.assign(ill=data.eval(ill) * 1), x="x,size,arm", y="ill", family="binomial")


@pytest.mark.parametrize("choose", [partial(lsqfit.fit, degree="auto"), lsqfit.compare])
def test_a_constant_is_not_chosen_where_the_line_is_separated(choose):
    with pytest.raises(lsqfit.FitError, match="separated"):
        choose(x=range(20), y=[0] * 10 + [1] * 10, family="binomial")


@pytest.mark.parametrize("far", [1.234e5, 1.234e8])
def test_one_far_x_on_the_right_side_changes_nothing(far):
    data = trial()
    fit, without = (
        lsqfit.fit(x=[*data.x, *extra], y=[*data.ill, *[1] * len(extra)], family="binomial") for extra in ([far], [])
    )
    assert estimates(fit) == close(estimates(without), digits=6)


def test_one_row_on_the_wrong_side_is_no_separation():
    x, y = np.arange(200.0), np.arange(200) >= 100
    y[[99, 100]] = y[[100, 99]]
    fit = lsqfit.fit(x=x, y=y * 1, family="binomial", errors="classical")
    assert -fit.params["intercept"] / fit.params["x"] == close(99.5, digits=9)


@pytest.mark.parametrize(
    ("row", "options", "message"),
    [
        ("2,-1,5", {"family": "poisson"}, "line 3: 'y' is negative"),
        ("2,-1,5", {"sigma": "sqrt(fit)"}, "line 3: 'y' is negative"),
        ("2,1.5,5", {"family": "poisson"}, "line 3: 'y' is not a whole number"),
        ("2,2,0", {"family": "poisson", "exposure": "n"}, "line 3: 'y' is above 0 where the exposure is 0"),
        ("2,1,-5", {"family": "poisson", "exposure": "n"}, "line 3: --exposure n is negative"),
        ("2,2,5", {"family": "binomial"}, "line 3: 'y' is not 0 or 1"),
        ("2,6,5", {"family": "binomial", "trials": "n"}, "line 3: 'y' is more than the trials"),
        ("2,0.4,5", {"family": "binomial", "trials": "n"}, "line 3: 'y' is not a whole number"),
    ],
)
def test_what_cannot_be_a_count_is_refused_with_its_line(row, options, message):
    with pytest.raises(lsqfit.DataError, match=message):
        lsqfit.fit(saved(f"x,y,n\n1,0,5\n{row}\n3,1,5\n4,0,5\n"), x="x", y="y", **options)


def test_a_third_word_is_refused_with_advice_that_works():
    name = saved("x,y\n1,no\n2,yes\n3,no\n4,Yes\n5,yes\n6,no\n")
    with pytest.raises(lsqfit.DataError, match=r"""'no', 'yes' and 'Yes'.*-y 'y == "no"'"""):
        lsqfit.fit(name, family="binomial")
    assert lsqfit.fit(name, x="x", y='y == "no"', family="binomial").n == 6


def test_a_logistic_curve_through_0_and_1_points_to_the_family():
    data = trial()
    assert "yes-or-no" in codes(lsqfit.fit(data, x="x", y="ill", model="logistic"))
    with pytest.raises(lsqfit.FitError, match="--family binomial"):
        lsqfit.fit(data, x="x", y="x > 2", model="logistic")
