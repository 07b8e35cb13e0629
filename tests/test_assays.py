"""--calibration, --pool and --times, and x from y with other inputs held. The oracles use scipy and numpy alone."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import lsqfit
from tests.support import SAMPLES, close, codes, saved, table

RNG = np.random.default_rng(5)
X = np.repeat([1.0, 2, 5, 10, 20, 50], 3)
Y = (3 + 10 * X + RNG.normal(size=18) * (0.5 + 0.2 * X)).round(3)
SD = 0.5 + 0.2 * X
LINE = {"x": X, "y": Y, "sd": SD}
CLASSICAL = {"x": "x", "y": "y", "errors": "classical", "calibration": True}


def line(x, a, b):
    return a + b * x


def four_pl(x, a, d, c, b):
    return d + (a - d) / (1 + (x / c) ** b)


class Oracle:
    """A curve with its prediction band. `noise` is that of a new reading, up to the fitted scale."""

    def __init__(self, curve, x, y, start, sigma=None, noise=lambda _: 1.0, *, absolute=False):
        sigma = np.ones(len(x)) if sigma is None else sigma
        self.curve, self.noise, self.high = curve, noise, max(x)
        tight = {"xtol": 1e-15, "ftol": 1e-15, "gtol": 1e-15}
        found = optimize.least_squares(lambda p: (curve(x, *p) - y) / sigma, start, "3-point", **tight)
        self.values, dof = found.x, len(x) - len(start)
        self.inverse = np.linalg.inv(found.jac.T @ found.jac)
        self.sd, self.t = (1, stats.norm) if absolute else (np.sqrt(2 * found.cost / dof), stats.t(dof))

    def value(self, x):
        return self.curve(x, *self.values)

    def reach(self, x, share, readings=1):
        steps = np.diag(1e-5 * self.values)
        slopes = np.array([self.curve(x, *self.values + h) - self.curve(x, *self.values - h) for h in steps])
        slopes /= 2 * steps.diagonal()
        return self.t.ppf(share) * self.sd * np.sqrt(slopes @ self.inverse @ slopes + self.noise(x) ** 2 / readings)

    def root(self, function, low=1e-9, high=None):
        return optimize.brentq(function, low, high or self.high / 2, xtol=1e-14)

    def limits(self, level=0.95):
        def rise(x):
            return abs(self.value(x) - self.value(0.0)) - self.reach(0.0, level)

        def slope(x):
            return abs(self.value(x * 1.00001) - self.value(x * 0.99999)) / (2e-5 * x)

        tests = (
            rise,
            lambda x: rise(x) - self.reach(x, level),
            lambda x: x - 3 * self.reach(x, 0.5 + level / 2) / slope(x),
        )
        return [self.root(test, 1e-4, self.high / 4) for test in tests]


@pytest.mark.parametrize("level", [0.95, 0.99])
def test_the_limits_of_a_line_are_those_of_din_32645(level):
    decision, _, quantitation, _ = lsqfit.fit(LINE, **CLASSICAL, level=level).calibration
    slope, intercept = np.polyfit(X, Y, 1)
    method_sd = np.sqrt(np.sum((Y - intercept - slope * X) ** 2) / 16) / slope

    def spread(x):
        return method_sd * np.sqrt(1 + 1 / 18 + (x - X.mean()) ** 2 / (18 * X.var()))

    assert decision == close(stats.t.ppf(level, 16) * spread(0), digits=10)
    assert quantitation == close(3 * stats.t.ppf(0.5 + level / 2, 16) * spread(quantitation), digits=9)


@pytest.mark.parametrize(
    ("options", "sigma", "noise"),
    [
        ({}, None, lambda _: 1),
        ({"weights": "1/x^2"}, X, lambda x: max(x, 1)),
        ({"weights": "1/x"}, X**0.5, lambda x: max(x, 1) ** 0.5),
        ({"sigma": "0.5 + 0.2*x"}, SD, lambda x: 0.5 + 0.2 * max(x, 1)),
        ({"sigma": "sd"}, SD, lambda x: 0.5 + 0.2 * max(x, 1)),
        ({"weights": "1/sd^2"}, SD, lambda x: 0.5 + 0.2 * max(x, 1)),
    ],
)
def test_under_weights_a_blank_is_as_noisy_as_the_lowest_standard(options, sigma, noise):
    oracle = Oracle(line, X, Y, [1, 1], sigma, noise, absolute="sigma" in options)
    assert lsqfit.fit(LINE, **CLASSICAL, **options).calibration[:3] == close(oracle.limits(), digits=6)


def test_weights_in_y_are_taken_at_the_curve():
    oracle = Oracle(line, X, Y, [1, 1], Y, lambda x: oracle.value(max(x, 1)))
    assert lsqfit.fit(LINE, **CLASSICAL, weights="1/y^2").calibration[:3] == close(oracle.limits(), digits=6)


@pytest.mark.parametrize(("a", "d"), [(0.05, 3), (2.5, 0.1)], ids=["rising", "falling"])
def test_a_4pl_with_blanks_has_its_limits_and_reads_its_standards_back(a, d):
    x = np.repeat([0, 4.0, 16, 64, 256, 1024], 3)
    y = four_pl(x, a, d, 100, 1.2) + np.random.default_rng(3).normal(0, 0.01, 18)
    oracle, fit = Oracle(four_pl, x, y, [a, d, 100, 1.2]), lsqfit.fit({"x": x, "y": y}, model="4pl", **CLASSICAL)
    assert fit.calibration[:3] == close(oracle.limits(), digits=5)
    a, d, c, b = oracle.values
    found = (c * ((a - d) / (y[3:] - d) - 1) ** (1 / b)).reshape(5, 3)
    blank, *standards = fit.calibration.standards
    assert blank == (0, 3, None, None, None)  # some blanks lie beyond the plateau
    assert [each.recovery for each in standards] == close(100 * found.mean(axis=1) / x[3::3], digits=5)
    assert [each.cv for each in standards] == close(100 * found.std(axis=1, ddof=1) / found.mean(axis=1), digits=5)


def test_limits_are_amounts_when_x_is_transformed():
    x = np.repeat([0, 1.0, 4, 9, 16, 25], 2)
    y = 1 + 2 * np.sqrt(x) + np.random.default_rng(4).normal(0, 0.1, 12)
    fit = lsqfit.fit({"c": x, "y": y}, **CLASSICAL | {"x": "sqrt(c)"})
    assert fit.calibration[:3] == close(Oracle(lambda x, a, b: a + b * x**0.5, x, y, [1, 1]).limits(), digits=6)
    assert [each.x for each in fit.calibration.standards] == [0, 1, 4, 9, 16, 25]


@pytest.mark.parametrize("options", [{"x": "log(x)", "y": "log(y)"}, {"model": "power"}])
def test_without_a_blank_there_are_no_limits_but_the_standards_are_read_back(options):
    fit = lsqfit.fit(LINE, **CLASSICAL | options)
    assert (fit.calibration[:3], codes(fit)) == ((None,) * 3, ["no-limit"])
    assert [each.recovery for each in fit.calibration.standards] == pytest.approx([100] * 6, abs=12)


def test_a_curve_that_drowns_in_noise_says_so_and_a_perfect_one_has_limits_of_zero():
    noisy = lsqfit.fit(x=[1, 2, 3, 4, 5], y=[1, 3, 0, 4, 2], calibration=True)
    assert (noisy.calibration.quantitation_limit, codes(noisy)) == (None, ["no-limit"])
    assert lsqfit.fit(x=[1, 2, 3], y=[2, 4, 6], calibration=True).calibration[:3] == (0, 0, 0)


def test_the_default_errors_follow_noise_that_grows_where_the_textbooks_do_not():
    x = np.repeat([1.0, 2, 5, 10, 20, 50, 100], 12)
    y = 10 * x + np.random.default_rng(6).normal(size=len(x)) * 0.2 * x
    default, textbook, weighted = (
        lsqfit.fit(x=x, y=y, calibration=True, **options).calibration.decision_limit
        for options in ({}, {"errors": "classical"}, {"weights": "1/x^2"})
    )
    assert weighted < default < textbook / 2


def test_each_group_is_calibrated_as_it_would_be_alone_also_from_a_pipe(run, run_json):
    rows = pd.concat([pd.DataFrame({"day": day, "x": X, "y": Y + day * X**1.2}) for day in (0, 1)])
    options = ("fit", "--by", "day", "--calibration", "--weights", "1/x^2")
    groups = run_json(*options, stdin=rows.to_csv(index=False))["groups"]
    alone = [
        lsqfit.fit(own[["x", "y"]], calibration=True, weights="1/x^2").calibration for _, own in rows.groupby("day")
    ]
    assert [each["calibration"]["detection_limit"] for each in groups] == close([each[1] for each in alone], digits=7)
    printed = run(*options, "--get", "decision_limit", stdin=rows.to_csv(index=False)).stdout
    assert list(map(float, printed.split())) == close([each[0] for each in alone], digits=7)
    assert "quantitation_limit" in run(*options, "--format", "csv", stdin=rows.to_csv(index=False)).stdout


def test_an_outlier_that_is_set_aside_is_not_read_back():
    y = 3 + 10 * X + np.random.default_rng(7).normal(size=18) + 60 * (np.arange(18) == 7)
    fit = lsqfit.fit(x=X, y=y, robust=True, calibration=True)
    assert [each.n for each in fit.calibration.standards] == [3, 3, 2, 3, 3, 3]


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"x": "x,sd"}, "a curve of one amount"),
        ({"x": "factor(x)"}, "as a category"),
        ({"x": "shifted"}, "rows 1, 2 and 3: 'shifted' is negative"),
        ({"family": "poisson", "y": "x", "x": "sd"}, "does not go with --family"),
        ({"level": 0.5}, "--level above 0.5"),
    ],
)
def test_what_is_no_calibration_is_refused(options, complaint):
    with pytest.raises(lsqfit.LsqfitError, match=complaint):
        lsqfit.fit(LINE | {"shifted": X - 2}, **CLASSICAL | options)


def test_the_standards_are_limited_in_number():
    with pytest.raises(lsqfit.DataError, match="more than the limit of 1,000"):
        lsqfit.fit(x=np.arange(1001), y=np.arange(1001), calibration=True)


def test_replicates_narrow_the_interval_and_the_dilution_multiplies_it():
    oracle = Oracle(line, X, Y, [1, 1], X, lambda x: x)
    fit = lsqfit.fit(LINE, **CLASSICAL, weights="1/x^2")
    name = table(well=["b", "a", "b", "b"], times=[20, 1, 20, 20], y=[100, 50, 104, 111])
    b, a = fit.predict(name, inverse=True, pool="well", times="times").inverse
    ends = [oracle.root(lambda x, s=s: oracle.value(x) + s * oracle.reach(x, 0.975, 3) - 105) for s in (1, 0, -1)]
    assert (b.low, b.x, b.high) == close([20 * each for each in ends], digits=7)
    assert (b.y, b.n, b.cv) == close((105, 3, 100 * np.std([100, 104, 111], ddof=1) / 105), digits=12)
    assert (a.n, a.cv) == (1, None)
    assert a[:4] == close(fit.predict(at_y=50).inverse[0][:4], digits=12)


def test_the_mean_of_readings_of_unequal_sigma_has_their_combined_error():
    fit = lsqfit.fit(LINE, **CLASSICAL, sigma="sd")
    (pooled,) = fit.predict({"s": ["a", "a"], "y": [99, 101], "sd": [6, 8]}, inverse=True, pool="s").inverse
    (single,) = fit.predict({"y": [100], "sd": [5]}, inverse=True).inverse
    assert pooled[:4] == close(single[:4], digits=10)


def test_replicates_that_may_share_their_noise_count_as_one_reading():
    lsqfit.fit(LINE | {"run": np.arange(18) % 3}, x="x", y="y", cluster="run", save="m.json")
    model = lsqfit.load("m.json")
    (pooled,) = model.predict({"s": ["a"] * 4, "y": [100] * 4}, inverse=True, pool="s").inverse
    assert pooled[:4] == close(model.predict(at_y=100).inverse[0][:4], digits=12)


def test_samples_are_pooled_across_the_blocks_of_a_long_file():
    names, y = np.arange(300_000) % 7, np.random.default_rng(8).normal(200, 5, 300_000).round(2)
    result = lsqfit.fit(LINE, **CLASSICAL).predict(table(s=names, y=y), inverse=True, pool="s")
    expected = pd.Series(y).groupby(names)
    assert result.groups["s"].tolist() == list("0123456")
    assert result["n"].tolist() == expected.size().tolist()
    assert result["cv"] == close(100 * expected.std() / expected.mean(), digits=10)


def test_a_sample_gets_an_answer_on_each_plate_and_a_lost_reading_is_told(run, run_json):
    rows = pd.concat([pd.DataFrame({"plate": plate, "x": X, "y": size * X}) for plate, size in (("p", 1), ("q", 2))])
    lsqfit.fit(rows, by="plate", save="m.json")
    name = saved("s,plate,d,y\na,p,2,10\na,q,2,10\na,p,2,\nb,p,,\n")
    command = ("predict", "m.json", name, "--inverse", "--pool", "s", "--times", "d")
    result = run_json(*command)
    found = [(*each["group"].values(), each["n"], each["x"]) for each in result["inverse"]]
    assert found == [("a", "p", 1, 20), ("a", "q", 1, 10), ("b", "p", 0, None)]
    assert [each["message"] for each in result["warnings"]] == [
        "Left out 2 rows with a missing value: data.csv, lines 4 and 5.",
        "No answer for 1 row with a missing value: data.csv, line 5.",
    ]
    assert run(*command, "--format", "csv").stdout.startswith("s,plate,d,n,y,cv,x,low,high,extrapolated\na,p,2,1,10")


@pytest.mark.parametrize(
    ("rows", "complaint"),
    [
        ("a,2,50\na,,51\n", "line 3, column 'd': the reading needs a dilution above 0"),
        ("a,2,50\nb,0,51\n", "line 3, column 'd': the reading needs a dilution above 0"),
        ("a,2,50\na,2,50\nb,two,51\n", "line 4, column 'd': 'two'"),
        ("a,2,50\n,2,51\n", "line 3, column 's': the reading has no name"),
        ("a,2,50\nb,4,9\na,4,26\n", "line 4, column 'd': 4, where an earlier row of the same sample has 2"),
        ("a,1:10,50\n", "For a dilution of 1:10, write 10"),
    ],
)
def test_a_faulty_sample_or_dilution_is_named(rows, complaint):
    with pytest.raises(lsqfit.LsqfitError, match=complaint):
        lsqfit.fit(LINE, **CLASSICAL).predict(saved("s,d,y\n" + rows), inverse=True, pool="s", times="d")


def test_one_sample_at_two_dilutions_is_pooled_by_both_as_the_error_advises():
    name = saved("s,d,y\na,2,50\na,4,26\na,2,52\n")
    result = lsqfit.fit(LINE, **CLASSICAL).predict(name, inverse=True, pool="s,d", times="d")
    assert (result["n"].tolist(), result["y"].tolist()) == ([2, 1], [51, 26])


@pytest.mark.parametrize("sign", [1, -1], ids=["rising", "falling"])
def test_a_saved_model_marks_answers_by_their_limits_before_the_dilution(sign):
    rows = pd.read_csv(SAMPLES / "elisa.csv").assign(od=lambda rows: sign * rows.od)
    fit = lsqfit.fit(rows, model="4pl", calibration=True, save="m.json")
    decision, _, quantitation, _ = fit.calibration
    amounts = [0.99 * decision, 1.01 * decision, 0.99 * quantitation, 1.01 * quantitation, 1500]
    readings = [*fit.predict(at=amounts)["fit"], -sign, 100 * sign]
    result = lsqfit.load("m.json").predict({"od": readings, "d": [100] * 7}, inverse=True, times="d")
    assert result["below_decision_limit"].tolist() == [1, 0, 0, 0, 0, 1, 0]
    assert result["below_quantitation_limit"].tolist() == [1, 1, 1, 0, 0, 1, 0]
    assert result["extrapolated"].tolist() == [0, 0, 0, 0, 1, 0, 0]
    assert sorted(codes(result)) == ["below-limit", "below-limit", "extrapolation", "no-solution"]


def test_a_parameter_called_n_is_still_got_beside_a_reading(run):
    command = ("fit", table(x=X, y=Y), "--model", "n + cv*x", "--at-y", 50, "--get", "cv")
    assert float(run(*command).stdout) == close(np.polyfit(X, Y, 1)[0], digits=10)


@pytest.mark.parametrize(
    ("basis", "at"), [("dose, soil, dose*soil", "soil=sand"), ("dose, z, dose*z", "z=1"), ("dose, factor(z)", "z=2")]
)
def test_with_other_inputs_held_the_interval_ends_where_the_band_meets_the_reading(basis, at, run_json):
    rows = pd.read_csv(SAMPLES / "soils.csv").assign(z=np.arange(24) // 8)
    fit = lsqfit.fit(rows, y="height", basis=basis, at=at, at_y=22, save="m.json", plot_file="p.svg")
    (found,), (name, value) = fit.inverse, at.split("=")
    low, middle, high = fit.predict(at=[f"{at},dose={x!r}" for x in (found.low, found.x, found.high)]).predictions
    assert (low.prediction_high, middle.fit, high.prediction_low) == close([22] * 3, digits=9)
    assert (fit.predictions, list(found.at)) == ((), [name])
    for source in (["--at", at, "--at-y", 22], [saved(f"height,{name}\n22,{value}\n"), "--inverse"]):
        (again,) = run_json("predict", "m.json", *source)["inverse"]
        assert (again["x"], again["low"]) == close((found.x, found.low), digits=9)


def test_each_held_point_meets_each_reading_and_either_input_may_be_free(run):
    rows = {"x": [1, 2, 3, 4, 5], "z": [0, 1, 0, 2, 1], "y": [3, 8, 7, 15, 14]}  # 1 + 2x + 3z
    fit = lsqfit.fit(rows, x="x,z", y="y")
    found = [(each.at["z"], each.y, each.x) for each in fit.predict(at="z=0:1:1", at_y=[6, 8]).inverse]
    assert found == [(0, 6, 2.5), (0, 8, 3.5), (1, 6, 1), (1, 8, 2)]
    assert fit.predict(at="x=1", at_y=6)["x"] == close([1], digits=14)
    assert fit.predict(at="z=3", at_y=14)["extrapolated"].all()
    with pytest.raises(lsqfit.UsageError, match="leave out of --at the input that is to be found"):
        fit.predict(at="x=1,z=1", at_y=6)
    with pytest.raises(lsqfit.UsageError, match="up to 1,000 different settings"):
        fit.predict(at="z=0:1000:1", at_y=6)
    with pytest.raises(lsqfit.UsageError, match="leave out of --at"):
        lsqfit.fit(rows, y="y", basis="x, factor(z)", at="x=1", at_y=6)


def test_a_readings_own_sigma_can_be_held_too():
    fit = lsqfit.fit(LINE, x="x", y="y", sigma="sd", at="sd=5", at_y=100)
    assert fit.inverse[0][:4] == close(fit.predict({"y": [100], "sd": [5]}, inverse=True).inverse[0][:4], digits=12)


@pytest.mark.parametrize("standards", ["long", "wide"])
def test_replicates_side_by_side_are_pooled_like_those_in_rows(standards):
    long = lsqfit.fit(LINE, **CLASSICAL)
    expected = long.predict(saved("s,y\np,100\np,104\nq,50\n"), inverse=True, pool="s")
    name = saved("s,a,b\np,100,104\nq,,50\n")
    if standards == "long":
        found = long.predict(name, inverse=True, pool="s", y="a,b")
    else:
        wide = {"x": X[::3], "a": Y[::3], "b": Y[1::3], "c": Y[2::3]}
        found = lsqfit.fit(wide, x="x", y="a,b,c", share="all", errors="classical").predict(
            name, inverse=True, pool="s"
        )
    for column in ("n", "x", "low", "high"):
        assert found[column] == close(expected[column], digits=10)


def test_one_dilution_may_serve_all_rows_unless_it_could_be_a_column():
    fit, name = lsqfit.fit(LINE, **CLASSICAL), saved("s,well,y\na,7,100\nb,8,50\n")
    plain = fit.predict(name, inverse=True)
    for times in ("10", "2.0"):
        assert fit.predict(name, inverse=True, times=times)["low"] == close(float(times) * plain["low"], digits=12)
    with pytest.raises(lsqfit.UsageError, match=r"Write 2\.0 for the number, or well for the column"):
        fit.predict(name, inverse=True, times="2")


@pytest.mark.parametrize("mark", [",", ";", "\t"])
@pytest.mark.parametrize("sample", ["001", "S1"])
def test_a_header_that_ends_in_a_number_is_no_row_though_the_first_reading_has_a_space(mark, sample):
    name = saved(f"s,d,OD 450\n{sample},10,< 5\n{sample},10,84\n{sample},2,95\n".replace(",", mark))
    found = lsqfit.fit(LINE, **CLASSICAL).predict(name, inverse=True, y="OD 450", missing="< 5")
    np.testing.assert_array_equal(found["y"], [np.nan, 84, 95])


def test_nothing_is_quantified_that_is_not_detected():
    x = np.repeat([0, 1, 2, 4, 8, 16, 32, 64.0], 3)
    y = 2 - 1.9 / (1 + (x / 10) ** 3) + np.random.default_rng(0).normal(0, 0.02, 24)
    limits = lsqfit.fit(x=x, y=y, model="4pl", calibration=True).calibration
    assert limits.quantitation_limit == pytest.approx(limits.detection_limit)
