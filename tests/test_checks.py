"""What the checks of the residuals report, and what they leave alone."""

import re
import shlex

import numpy as np
import pytest
from scipy import stats
from scipy.signal import lfilter

import lsqfit
from tests.support import SAMPLES, close, codes, estimates, std_errors, table


def drifting(rng, rows, memory=0.8):
    return lfilter([1], [1, -memory], rng.normal(size=rows + 200))[200:]


def message(fit, code):
    (text,) = (each.message for each in fit.warnings if each.code == code)
    return text


def test_durbin_watson_and_its_p_agree_with_simulation():
    rng, x = np.random.default_rng(1), np.arange(30.0)
    design = np.vander(x, 3)
    y = x + drifting(rng, 30, 0.4)

    def statistic(values):
        residuals = values - design @ np.linalg.lstsq(design, values)[0]
        return (np.diff(residuals, axis=0) ** 2).sum(axis=0) / (residuals**2).sum(axis=0)

    found = lsqfit.fit(x=x, y=y, degree=2).checks["correlation"]
    assert (found["durbin_watson"], found["order"]) == (close(statistic(y), digits=9), "x")
    assert found["p"] == pytest.approx((statistic(rng.normal(size=(30, 100_000))) < statistic(y)).mean(), rel=0.1)


def test_lack_of_fit_is_the_f_test_against_the_means_of_replicates():
    rng, x = np.random.default_rng(2), np.repeat([1.0, 2, 4, 8, 16], [3, 2, 4, 3, 3])
    y, weights = 3 * x + np.sin(x) + rng.normal(0, 0.1, len(x)), rng.uniform(0.5, 2, len(x))
    fit = lsqfit.fit(x=x, y=y, weights=weights)
    means = np.array([np.average(y[x == each], weights=weights[x == each]) for each in x])
    pure = weights @ (y - means) ** 2
    f = (fit.sse - pure) / 3 / (pure / 10)
    assert fit.checks["lack_of_fit"] == close({"f": f, "p": stats.f.sf(f, 3, 10)}, digits=8)
    assert codes(fit) == ["poor-fit", "rows-alike"]


def test_the_curve_check_is_the_f_test_of_the_next_degree():
    rng, x = np.random.default_rng(3), np.linspace(0, 1, 25)
    y = x + (x - 0.5) ** 2 + rng.normal(0, 0.05, 25)
    line, parabola = (lsqfit.fit(x=x, y=y, degree=degree) for degree in (1, 2))
    assert line.checks["curve"]["f"] == close(parabola.coefficients[2].t ** 2, digits=8)
    assert line.checks["curve"]["p"] == pytest.approx(2 * parabola.coefficients[2].p, rel=0.25)


def test_a_missed_curve_is_not_called_correlation_or_unequal_noise():
    rng, x = np.random.default_rng(4), np.repeat([1.0, 2, 5, 10, 50, 100, 500, 1000], 3)
    y = 100 * x / (1 + x / 6000) * rng.normal(1, 0.01, len(x))
    fit = lsqfit.fit(x=x, y=y, weights=x**-2)
    assert (fit.errors, codes(fit)) == ("missed-curve", ["poor-fit", "errors-widened"])


def test_a_bend_among_replicates_is_not_taken_for_a_random_walk():
    x = np.tile(np.arange(1.0, 13), 2)
    fit = lsqfit.fit(x=x, y=5 + x / 2 + np.random.default_rng(2).normal(0, 0.2, 24), model="power")
    assert fit.errors_method == "HC2"
    assert all(each.std_error < 4 * each.classical_std_error for each in fit.coefficients)


def test_the_missing_term_of_several_predictors_is_named():
    a, b, noise = np.random.default_rng(5).normal(size=(3, 80))
    fit = lsqfit.fit({"a": a, "b": b, "y": a - b + a * b + noise / 4}, x="a,b", y="y")
    assert "the term a*b" in message(fit, "poor-fit")


@pytest.mark.parametrize(
    ("curve", "noise", "options", "advice"),
    [
        (lambda x: x**2, lambda x: 3, [], "--degree 2"),
        (lambda x: (x - 20.5) ** 3, lambda x: 90, [], "--degree 3"),
        (lambda x: 5 * x, lambda x: x / 10, [], "--weights '1/x^2'"),
        (lambda x: 500 - 12 * x, lambda x: (500 - 12 * x) / 50, [], "--weights '1/fit^2'"),
        (lambda x: 90 * np.exp(-x / 12), lambda x: 0.3, ["--model", "exp"], "--direct"),
    ],
)
def test_following_the_advice_ends_the_warning(run_json, curve, noise, options, advice):
    x = np.repeat(np.arange(1.0, 41), 2)
    path = table(x=x, y=curve(x) + noise(x) * np.random.default_rng(6).normal(size=80))
    assert any(f"try {advice}" in each["message"] for each in run_json("fit", path, *options)["warnings"])
    mended = run_json("fit", path, *options, *shlex.split(advice))
    assert (mended["errors"], mended["warnings"]) == ("classical", [])


def test_the_warning_gives_the_factor_and_the_estimates_do_not_change():
    x = np.arange(120.0)
    y = x + drifting(np.random.default_rng(7), 120)
    fit, textbook = (lsqfit.fit(x=x, y=y, errors=kind) for kind in ("auto", "classical"))
    assert (fit.errors, textbook.errors, textbook.warnings) == ("correlated", "classical", ())
    assert estimates(fit) == estimates(textbook)
    assert [each.classical_std_error for each in fit.coefficients] == std_errors(textbook)
    factor = max(np.divide(std_errors(fit), std_errors(textbook)))
    assert re.findall(r"up to (\S+) times", message(fit, "errors-widened")) == [f"{factor:.1f}"]


def test_correlation_along_x_is_found_in_any_order_of_rows():
    rng, x = np.random.default_rng(8), np.arange(100.0)
    y, order = x / 10 + drifting(rng, 100), rng.permutation(100)
    assert std_errors(lsqfit.fit(x=x[order], y=y[order])) == close(std_errors(lsqfit.fit(x=x, y=y)), digits=8)


@pytest.mark.parametrize("rows", [16_384, 16_385, 200_000])
@pytest.mark.parametrize("order", ["time", "x", "file"])
def test_the_correlation_that_is_shown_is_that_of_neighbouring_rows_at_any_length(rows, order):
    rng = np.random.default_rng(0)
    data = {"x": rng.integers(0, 9, rows), "y": drifting(rng, rows, 0.95), order: np.arange(rows)}
    fit = lsqfit.fit(data, x="x", y="y")
    found = fit.to_dict()["checks"]["correlation"]
    assert found["order"] == order
    assert found["durbin_watson"] == pytest.approx(2 * (1 - 0.95), abs=0.04)
    assert found["p"] < 1e-50
    if order != "file":
        assert re.search(r"correlated \(0\.9[3-7]\)", message(fit, "errors-widened"))


@pytest.mark.parametrize(("times", "ties"), [(500, 100), (40_000, 5)])
def test_where_long_input_has_ties_the_neighbours_are_the_means_at_each_time(times, ties):
    rng = np.random.default_rng(0)
    y = drifting(rng, times, 0.6).repeat(ties) + rng.normal(0, 0.1, times * ties)
    fit = lsqfit.fit({"time": np.arange(times).repeat(ties), "y": y}, x="time", y="y")
    assert fit.to_dict()["checks"]["correlation"]["durbin_watson"] == pytest.approx(2 * (1 - 0.6), abs=0.25)


def test_a_drift_in_file_order_changes_no_figure_and_is_told_with_its_size():
    x = np.tile(np.arange(20.0), 8)
    data = {"x": x, "y": 50 * x + drifting(np.random.default_rng(9), 160)}
    fit, asked = lsqfit.fit(**data), lsqfit.fit(**data, errors="correlated")
    assert (fit.errors, fit.checks["correlation"]["order"], asked.warnings) == ("classical", "file", ())
    (factor,) = re.findall(r"about (\S+) times too small: give --cluster", message(fit, "rows-alike"))
    assert float(factor) == pytest.approx(max(np.divide(std_errors(asked), std_errors(fit))), rel=0.05)


@pytest.mark.parametrize("rows", [200, 40_000])
@pytest.mark.parametrize("by_x_first", [False, True])
def test_rows_sorted_by_y_are_not_correlated(rows, by_x_first):
    rng = np.random.default_rng(10)
    x = rng.integers(0, 10, rows)
    y = x + rng.normal(0, 3, rows)
    order = np.lexsort((y, x * by_x_first))
    assert lsqfit.fit(x=x[order], y=y[order]).warnings == ()


@pytest.mark.parametrize(
    "y",
    [
        [1, 3, 2],
        [2.0 * x for x in range(40)],
        [round(x / 7, 4) for x in range(200)],
        [float(f"{np.pi * x:.5g}") for x in range(1, 200)],
    ],
    ids=["few rows", "perfect", "rounded decimals", "rounded digits"],
)
def test_checks_that_cannot_be_made_are_null(y):
    fit = lsqfit.fit(x=range(len(y)), y=y).to_dict()
    assert (fit["errors"], fit["warnings"], set(fit["checks"].values())) == ("classical", [], {None})


def test_scatter_beyond_sigma_scales_the_errors():
    x = np.arange(20.0)
    data = {"x": x, "y": x + np.random.default_rng(11).normal(0, 2, 20), "sigma": np.ones(20)}
    fit, scaled = lsqfit.fit(**data), lsqfit.fit(**data, scale_errors=True)
    assert (fit.errors, scaled.errors) == ("scatter", "classical")
    assert fit.coefficients[1][1:7] == close(scaled.coefficients[1][1:7], digits=10)


def test_sigmas_that_are_too_large_still_set_the_least_errors():
    x = np.arange(100.0)
    data = {"x": x, "y": x + drifting(np.random.default_rng(12), 100), "sigma": np.full(100, 100)}
    assert std_errors(lsqfit.fit(**data)) == close(std_errors(lsqfit.fit(**data, errors="classical")), digits=10)


def test_a_fit_that_is_worse_than_a_constant_is_poor():
    fit = lsqfit.fit(x=[1, 2, 3], y=[9, 8.5, 9.2], through_origin=True)
    assert "worse than a constant" in message(fit, "poor-fit")


def test_a_curve_through_mere_noise_is_poor():
    x, noise = np.linspace(0, 10, 40), np.random.default_rng(13).normal(size=40)
    assert "hardly better than a constant" in message(lsqfit.fit(x=x, y=50 + noise, model="a*exp(b*x)"), "poor-fit")
    assert codes(lsqfit.fit(x=x, y=50 + x / 4 + noise, model="a*exp(b*x)")) == []


@pytest.mark.parametrize("scale", [1e-140, 1e140])
def test_units_do_not_matter(scale):
    x, y = np.loadtxt(SAMPLES / "standards.csv", delimiter=",", skiprows=1).T
    plain, scaled = lsqfit.fit(x=x, y=y), lsqfit.fit(x=x * scale, y=y * scale)
    assert (plain.errors, std_errors(scaled)[1]) == ("unequal", close(std_errors(plain)[1], digits=8))


@pytest.mark.parametrize(("rows", "row"), [(10, 8), (10, 4), (11, 10), (5000, 1234), (700_000, 345_678)])
def test_a_typo_is_named_by_its_line_at_any_length(run_json, rows, row):
    x = np.arange(rows)
    y = 2.0 * x + np.random.default_rng(14).normal(0, 0.01, rows).round(3)
    y[row] += rows / 3  # within the range of the other y
    found = run_json("fit", table(x=x, y=y))["warnings"]
    assert found[0]["code"] == "influential-row"
    assert f"line {row + 2}:" in found[0]["message"]
    assert "poor-fit" not in [each["code"] for each in found]


@pytest.mark.parametrize(("rows", "noise"), [(10, 0), (10, 0.3), (30, 0.3)])
def test_two_typos_do_not_hide_each_other(rows, noise):
    x = np.arange(1.0, rows + 1)
    y = 100 + 2 * x + np.random.default_rng(15).normal(0, noise, rows)
    y[[2, 6]] *= 10
    assert "rows 3 and 7:" in message(lsqfit.fit(x=x, y=y), "influential-row")


def test_a_few_events_among_zeros_are_no_typos():
    y = np.isin(np.arange(30), [4, 13, 22]) * 1.0
    assert "influential-row" not in codes(lsqfit.fit(x=np.arange(30.0), y=y))


@pytest.mark.parametrize("options", [["--model", "spline"], ["--sigma", "0.01", "--sigma-x", "0.01"]])
def test_robust_is_advised_only_as_it_works(run_json, options):
    x = np.arange(60.0)
    y = x + np.random.default_rng(16).normal(0, 0.01, 60) + 20 * (x == 59) * (len(options) > 2) + 0.2 * (x == 30)
    text = " ".join(each["message"] for each in run_json("fit", table(x=x, y=y), *options)["warnings"])
    assert "typo" in text
    assert text.count("--robust") == text.count("--robust with --knots")


@pytest.mark.parametrize("rows", [2000, 10_000])
def test_heavy_tails_do_not_hide_noise_that_plainly_grows(rows):
    for rng in map(np.random.default_rng, range(4)):
        x = rng.uniform(1, 10, rows)
        low, high = lsqfit.fit(x=x, y=x * rng.lognormal(0, 1.5, rows), at=[1.5, 9]).predictions
        assert high.prediction_high - high.prediction_low > 2 * (low.prediction_high - low.prediction_low)


def test_a_drift_behind_a_shuffled_grid_is_told_until_the_advice_is_followed():
    rng = np.random.default_rng(0)
    x = rng.permutation(60) + 1.0
    data = {"x": x, "y": 2 * x + np.cumsum(rng.normal(size=60))}
    for errors in ("auto", "correlated"):
        assert "a column named time" in message(lsqfit.fit(data, errors=errors), "rows-alike")
    timed = lsqfit.fit(data | {"time": np.arange(60)}, x="x", y="y")
    assert (timed.errors, codes(timed)) == ("correlated", ["errors-widened"])


def test_the_top_standard_under_proportional_noise_is_no_typo():
    assert codes(lsqfit.fit(SAMPLES / "standards.csv")) == ["errors-widened"]


def test_blanks_that_read_zero_are_no_sign_of_unequal_noise():
    rng, x = np.random.default_rng(15), np.repeat([0, 0, 5, 10, 25, 50, 100, 200.0], 12)
    assert codes(lsqfit.fit(x=x, y=(20 * x / (30 + x) + rng.normal(size=96)) * (x > 0), model="a*x/(b+x)")) == []


def test_no_weights_are_advised_that_a_blank_cannot_have():
    rng, x = np.random.default_rng(17), np.repeat([0, 1, 3, 10, 30, 100, 300.0], 8)
    fit = lsqfit.fit(x=x, y=20 * x / (30 + x) * rng.normal(1, 0.05, len(x)), model="a*x/(b+x)")
    assert "--weights or --sigma" in message(fit, "errors-widened")


def test_a_log_fit_that_is_worse_than_a_constant_is_mended_by_direct():
    x = np.arange(20.0)
    y = np.exp(12 * np.sqrt(x / 19))
    assert "--direct" in lsqfit.fit(x=x, y=y, model="exp").warnings[-1].message
    assert lsqfit.fit(x=x, y=y, model="exp", direct=True).r2 > 0.9


def test_a_cube_is_not_advised_without_the_square():
    a, b, noise = np.random.default_rng(16).normal(size=(3, 200))
    data = {"a": a + 9, "b": b, "y": a**3 + b + noise}
    assert "the terms a^2 and a^3" in message(lsqfit.fit(data, x="a,b", y="y"), "poor-fit")
    assert codes(lsqfit.fit(data, basis="a, b, a^2, a^3", y="y")) == []


def test_no_degree_is_advised_after_the_degree_was_chosen():
    rng = np.random.default_rng(17)
    data = {"x": np.tile(np.arange(1.0, 201), 20), "set": np.repeat(np.arange(20), 200)}
    data["y"] = data["x"] + np.concatenate([drifting(rng, 200, 0.5) for _ in range(20)]) + np.sin(data["x"] / 40)
    result = lsqfit.fit(data, x="x", y="y", by="set", degree="auto")
    assert result.warnings
    assert not any("--degree" in each.message for group in result.groups for each in group.warnings)


def test_few_rows_are_not_advised_a_fourth_power():
    x = np.arange(1.0, 10)
    texts = [
        each.message
        for noise in np.random.default_rng(18).normal(size=(30, 9))
        for each in lsqfit.fit(x=x, y=x + x**2 * noise / 100).warnings
    ]
    assert any("--weights '1/" in text for text in texts)
    assert not any("^4" in text for text in texts)


def test_a_log_fit_of_noisy_whole_numbers_is_checked():
    growth = SAMPLES / "growth.csv"
    as_a_line = lsqfit.fit(growth, x="hour", y="ln(cells)").checks["curve"]
    assert lsqfit.fit(growth, model="exp").checks["curve"] == pytest.approx(as_a_line)
