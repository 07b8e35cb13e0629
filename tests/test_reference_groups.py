"""--reference, the intervals in the table of groups, and --derive with a group's constants."""

import csv
import io
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import lsqfit
from tests.support import SAMPLES, close, codes, saved

COMPOUNDS = (SAMPLES / "compounds.csv", "--by", "compound", "--model", "4pl")


def lines(groups=2, rows=12, seed=0, noise=(0.5, 1.5)):
    rng, number = np.random.default_rng(seed), np.repeat(np.arange(groups), rows)
    x = rng.uniform(1, 10, len(number)).round(2)
    y = 5 + 2 * number + (2 + number % 3) * x + np.take(noise, number % 2) * rng.normal(size=len(x))
    return pd.DataFrame({"g": [f"g{each}" for each in number], "x": x, "y": y.round(3), "id": np.arange(len(x)) % 6})


def compared(data, name, group="g1", **options):
    return (
        lsqfit.fit(data, **{"x": "x", "y": "y", "by": "g", "reference": "g0", **options}).groups[group].contrasts[name]
    )


def saturation(seed=1, km=(2, 5)):
    x, rng = np.tile([0.5, 1, 2, 4, 8, 16.0], 4), np.random.default_rng(seed)
    y = 10 * x / (np.repeat(km, 12) + x) + 0.4 * rng.normal(size=24)
    return pd.DataFrame({"g": np.repeat(["g0", "g1"], 12), "x": x, "y": y, "dose": np.repeat([10, -30], 12)})


def test_two_means_give_welchs_test():
    data = lines()
    found = compared(data, "intercept", degree=0, errors="classical")
    expected = stats.ttest_ind(data.y[12:], data.y[:12], equal_var=False)
    assert (found.difference_low, found.difference_high) == close(tuple(expected.confidence_interval()), digits=8)
    assert found.p == close(expected.pvalue, digits=8)


@pytest.mark.parametrize("signs", [(1, 1), (1, -1), (-1, 1), (-1, -1)])
@pytest.mark.parametrize("share", [None, "intercept"])
def test_the_ends_of_a_ratio_are_fiellers(signs, share):
    data = lines()
    data["x"] *= np.repeat(signs, 12)
    found = compared(data, "x", sigma="3.0", share=share, errors="classical")
    slopes = [data.x * (data.g == name) for name in ("g0", "g1")]
    design = np.column_stack([*slopes, np.ones(24), *[data.g == "g1"] * (share is None)])
    covariance = 9 * np.linalg.inv(design.T @ design)
    estimates = covariance / 9 @ design.T @ data.y
    for end, side in ((found.ratio_low, 1), (found.ratio_high, -1)):
        weights = np.array([-end, 1])
        z = weights @ estimates[:2] / np.sqrt(weights @ covariance[:2, :2] @ weights)
        assert z == close(side * signs[0] * stats.norm.ppf(0.975), digits=9)


def test_a_ratio_is_open_if_the_reference_may_be_zero(run):
    data = lines().assign(y=lambda each: each.y - 5)
    found = compared(data, "intercept")
    assert (found.ratio_low, found.ratio_high) == (None, None)
    assert found.difference_low < found.difference < found.difference_high
    assert " open " in run("fit", saved(data.to_csv(index=False)), "--by", "g", "--reference", "g0").stdout


@pytest.mark.parametrize("options", [{"errors": "classical"}, {"errors": "hc3"}, {"cluster": "id"}])
@pytest.mark.parametrize("offset", [0, 1e9])
def test_with_a_shared_slope_the_difference_is_a_categorys_coefficient(options, offset):
    data = lines(groups=3).assign(x=lambda each: each.x.round() + offset)
    found = compared(data, "intercept", "g2", share="slope", **options)
    expected = lsqfit.fit(data, x="x,g", y="y", **options).coefficients["g=g2"]
    assert (*found[1:4], found.p) == close((expected.estimate, expected.low, expected.high, expected.p), digits=5)


def test_clusters_that_reach_into_both_groups_give_the_paired_test():
    rng = np.random.default_rng(2)
    before = rng.normal(10, 3, 9)
    data = pd.DataFrame({"id": range(9), "before": before, "after": before + rng.normal(1, 0.5, 9)})
    result = lsqfit.fit(data, x="row", y="before,after", degree=0, cluster="id", reference="before")
    found = result.groups["after"].contrasts["intercept"]
    error = stats.sem(data.after - data.before)
    assert found.difference_high - found.difference == pytest.approx(stats.t.ppf(0.975, 8) * error, rel=1e-6)


def test_widened_errors_widen_the_contrast():
    data = lines(rows=60, noise=(0, 0))
    data["y"] += 0.01 * data.x**3 * np.random.default_rng(3).normal(size=120)
    for share in (None, "intercept"):
        wide, narrow = (compared(data, "x", share=share, errors=errors) for errors in ("auto", "classical"))
        assert wide.difference_low < narrow.difference_low < narrow.difference_high < wide.difference_high
        assert wide.ratio_low < narrow.ratio_low < narrow.ratio_high < wide.ratio_high


def test_a_shared_formula_is_profiled():
    data = saturation()
    found = compared(data, "km", model="michaelis-menten", share="vmax", errors="profile")

    def sse(ratio):
        def residuals(values):
            return data.y - values[0] * data.x / (values[1] * ratio ** (data.g == "g1") + data.x)

        return 2 * optimize.least_squares(residuals, [10, 2], xtol=1e-14, ftol=1e-14).cost

    def f(ratio):
        return (sse(ratio) / sse(found.ratio) - 1) * 21

    assert [f(found.ratio_low), f(found.ratio_high)] == close([stats.f.ppf(0.95, 1, 21)] * 2, digits=4)
    assert found.p == pytest.approx(stats.f.sf(f(1), 1, 21), rel=0.05, abs=0)


def test_separate_formulas_keep_the_shape_of_their_profiles():
    """Against a reference without noise, the interval is the group's own."""
    data = saturation()
    data.loc[:11, "y"] = 10 * data.x[:12] / (2 + data.x[:12]) + 1e-7 * np.sin(range(12))
    group = lsqfit.fit(data, by="g", model="michaelis-menten", reference="g0", errors="profile").groups["g1"]
    own, found = group.coefficients["km"], group.contrasts["km"]
    assert (found.difference_low, found.difference_high) == close((own.low - 2, own.high - 2), digits=5)
    assert (found.ratio_low, found.ratio_high) == close((own.low / 2, own.high / 2), digits=5)


def test_the_amplitudes_of_log_fits_are_compared_as_logarithms():
    data = lines()
    found = compared(data, "a", model="exp", share="b", errors="classical")
    expected = lsqfit.fit(data, x="x,g", y="log(y)", errors="classical").coefficients["g=g1"]
    assert (*np.log(found[4:7]), found.p) == close(
        (expected.estimate, expected.low, expected.high, expected.p), digits=8
    )


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_units_make_no_difference(scale):
    for share in (None, "intercept"):
        usual, found = (
            compared(lines().assign(y=lambda each, by=by: each.y * by), "x", share=share) for by in (1, scale)
        )
        assert (*np.divide(found[1:4], scale), *found[4:]) == close(usual[1:], digits=8)


def test_many_groups_agree_with_two():
    data = lines(groups=250)
    two = data[data.g.isin(["g0", "g7"])]
    assert compared(data, "x", "g7")[1:] == close(compared(two, "x", "g7")[1:], digits=7)


def test_only_what_may_differ_is_compared():
    options = {"by": "g", "model": "michaelis-menten", "share": "vmax", "reference": "g0"}
    result = lsqfit.fit(saturation(), **options, derive={"half": "vmax/2", "per_dose": "vmax/dose"})
    assert [each.name for each in result.groups["g1"].contrasts] == ["km", "per_dose"]
    assert result.groups["g0"].contrasts == ()
    assert result.groups["g1"].contrasts["per_dose"].ratio == close(-1 / 3, digits=12)
    assert pickle.loads(pickle.dumps(result)).to_dict() == result.to_dict()


def test_a_value_that_the_data_does_not_determine_has_no_contrast():
    data = pd.concat([lines(), pd.DataFrame({"g": ["g2"], "x": [1], "y": [1], "id": [0]})])
    assert compared(data, "x", "g2")[1:] == (None,) * 7


def test_a_reference_that_names_one_column_serves_within_the_others():
    data = pd.concat([lines(seed=seed).assign(plate=seed) for seed in (1, 2, 3)])
    data = data[(data.plate < 3) | (data.g == "g1")]
    result = lsqfit.fit(data, x="x", y="y", by="plate,g", reference="g0")
    assert result.groups["2", "g1"].contrasts["x"] == compared(lines(seed=2), "x")
    assert codes(result.groups["3", "g1"]) == ["no-reference"]
    one = lsqfit.fit(data, x="x", y="y", by="plate,g", reference=("1", "g0"))
    assert one.reference == {"plate": "1", "g": "g0"}
    assert len(one.groups["3", "g1"].contrasts) == 2
    assert lsqfit.fit(data.astype({"plate": float}), x="x", y="y", by="plate", reference=2).reference == {
        "plate": "2.0"
    }


def test_every_format_has_the_same_figures(run, run_json):
    options = ("fit", *COMPOUNDS, "--share", "a,d", "--reference", "B")
    document = run_json(*options)
    expected = {each["name"]: each for each in document["groups"][2]["contrasts"]}["ec50"]
    assert (document["reference"], document["groups"][1]["contrasts"]) == ({"compound": "B"}, [])
    rows = list(csv.DictReader(io.StringIO(run(*options, "--format", "csv").stdout)))
    assert {name: float(rows[2][f"ec50_{name}"]) for name in list(expected)[1:]} | {"name": "ec50"} == expected
    assert run(*options, "--get", "contrasts.ec50.ratio").stdout.split()[1:] == ["nan", repr(expected["ratio"])]
    assert f"{expected['ratio']:.4g} {expected['ratio_low']:.3g} to" in " ".join(run(*options).stdout.split())


@pytest.mark.parametrize("more", [(), ("--share", "a,d", "--reference", "A")])
def test_the_table_has_the_interval_of_ec50_within_80_columns(run, run_json, more):
    report = run("fit", *COMPOUNDS, *more, env={"COLUMNS": "80"}).stdout
    (ec50,) = run_json("fit", *COMPOUNDS, *more)["groups"][1]["derived"]
    assert f"{ec50['low']:.4g} to {ec50['high']:.4g}" in report
    assert max(map(len, report.splitlines())) <= 80
    assert sum(line.startswith("compound ") for line in report.splitlines()) == (3 if more else 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "g", "reference": "G0"}, "no group 'G0'. Here g has 'g0' and 'g1'"),
        ({"reference": "g0"}, "needs groups"),
        ({"by": "g", "reference": "g0", "share": "all"}, "leaves none"),
        ({"by": "g", "reference": "g0,g1"}, "takes one group"),
        ({"by": "g", "reference": "g0", "where": 'g == "g0"'}, "none to compare"),
        ({"by": "id,other", "reference": 1}, "Write 'id=1' or 'other=1'"),
        ({"by": "id,other", "reference": "id=1,other=0"}, "no group has id = 1, other = 0"),
    ],
)
def test_a_reference_that_names_no_one_group_is_refused(options, message):
    with pytest.raises(lsqfit.UsageError, match=message):
        lsqfit.fit(lines().assign(other=lambda each: each.id % 2), x="x", y="y", **options)


def test_a_reference_that_failed_is_an_error():
    data = lines()
    data.loc[0, "y"] = 0
    with pytest.raises(lsqfit.FitError, match=r"g = g0 could not be fitted.*logarithm"):
        compared(data, "a", model="exp")
    alone = lsqfit.fit(data, by="g", model="exp", reference="g1")
    assert "failed" in repr(alone)
    assert len(alone.to_frame()) == 2


@pytest.mark.parametrize("formula", ["{}/km", "km + {}", "exp(km/{})"])
@pytest.mark.parametrize("share", [None, "vmax"])
def test_a_groups_constant_counts_as_that_number(formula, share):
    def derived(text):
        result = lsqfit.fit(saturation(), by="g", model="michaelis-menten", share=share, derive={"v": text})
        found = result.groups["g1"].derived["v"]
        return found.estimate, found.std_error, found.low, found.high

    assert derived(formula.format("dose")) == close(derived(formula.format("(-30)")), digits=4)


def test_constants_reach_many_groups_and_a_pipe(run):
    data = lines(groups=300).assign(dose=lambda each: each.index // 12 + 1)
    options = ("fit", "--by", "g", "--derive", "r=dose/slope", "--get", "r", "--get", "slope")
    derived, slopes = np.array(run(*options, stdin=data.to_csv(index=False)).stdout.split(), float).reshape(2, -1)
    assert derived * slopes == pytest.approx(np.arange(1, 301))


def test_a_constant_may_be_given_once_and_costs_no_row():
    data = lines(groups=3).assign(dose=[4] + [None] * 11 + [6] * 12 + [None] * 12)
    first, _, last = lsqfit.fit(data, by="g", derive={"r": "dose/slope"}, errors="classical").groups
    assert (first.n, first.derived["r"].estimate) == (12, close(4 / first.params["x"], digits=12))
    assert (last.derived["r"].estimate, codes(last)) == (None, ["undefined"])


def test_a_column_that_varies_within_a_group_is_refused():
    path = saved("g,dose,x,y\na,1,1,2\na,1,2,4\nb,3,1,5\nb,3.5,2,9\n")
    with pytest.raises(lsqfit.DataError, match=r"line 5, column 'dose': this is 3.5, .* of g = b has 3\."):
        lsqfit.fit(path, by="g", derive={"r": "dose/slope"})
