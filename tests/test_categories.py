"""Text columns and factor() as inputs: their terms, their tests, and what is refused."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import lsqfit
from tests.support import close, codes, estimates, in_process, oracle, saved, std_errors, table

ROWS = 48
RANDOM = np.random.default_rng(15)
DOSE = RANDOM.uniform(0, 4, ROWS).round(2)
FEED = np.array(["oats", "corn", "soy"] * (ROWS // 3))
SEX = np.array(["m", "f", "f", "m"] * (ROWS // 4))
GAIN = (3 + DOSE * (1 + (FEED == "soy")) + 2 * (FEED == "oats") + RANDOM.normal(0, 1, ROWS)).round(3)
DATA = {"dose": DOSE, "feed": FEED, "sex": SEX, "gain": GAIN}
ONES, OATS, SOY, MALE = np.ones(ROWS), 1.0 * (FEED == "oats"), 1.0 * (FEED == "soy"), 1.0 * (SEX == "m")


def fitted(data=DATA, errors="classical", **keywords):
    return lsqfit.fit(data, y="gain", errors=errors, **keywords)


def names(fit):
    return [each.name for each in fit.coefficients]


def f_test(full, reduced, y=GAIN):
    """F, its degrees of freedom and p, from the extra sum of squares."""

    def misfit(columns):
        design = np.transpose(columns)
        return np.sum((y - design @ np.linalg.lstsq(design, y)[0]) ** 2), len(y) - np.linalg.matrix_rank(design)

    (sse, dof), (more_sse, more_dof) = misfit(full), misfit(reduced)
    f = (more_sse - sse) / (more_dof - dof) / (sse / dof)
    return close([f, more_dof - dof, stats.f.sf(f, more_dof - dof, dof)], digits=9)


@pytest.mark.parametrize(("repeats", "arithmetic"), [(1, "exact"), (200, "float64")])
def test_each_level_but_the_first_gets_a_term_and_products_multiply_out(repeats, arithmetic):
    fit = fitted(table(repeats=repeats, **DATA), basis="dose, feed, dose*feed")
    dose = list(map(str, DOSE))
    columns = [ONES, dose, OATS, SOY, *(np.where(level, dose, "0") for level in (OATS, SOY))]
    expected, sse, inverse = oracle(columns, map(str, GAIN))
    variances = [float(inverse[place][place] * sse / (ROWS * repeats - 6)) for place in range(6)]
    assert names(fit) == ["intercept", "dose", "feed=oats", "feed=soy", "dose*feed=oats", "dose*feed=soy"]
    assert fit.arithmetic == arithmetic
    assert estimates(fit) == close(list(map(float, expected)), digits=12)
    assert std_errors(fit) == close(np.sqrt(variances), digits=12)


def test_a_category_is_tested_with_all_its_terms_and_an_interaction_by_itself():
    feed, interaction = fitted(basis="dose, feed, dose*feed").factors
    full = [ONES, DOSE, OATS, SOY, DOSE * OATS, DOSE * SOY]
    assert feed[:3] == ("feed", ("corn", "oats", "soy"), "corn")
    assert list(feed[3:]) == f_test(full, full[:2])
    assert interaction.name == "dose*feed"
    assert list(interaction[3:]) == f_test(full, full[:4])


@pytest.mark.parametrize("basis", ["feed*sex", "feed, feed*sex", "sex*feed, sex, feed"])
def test_every_way_to_write_two_crossed_categories_is_the_same_model(basis):
    fit = fitted(basis=basis)
    cells = [one * other for one, other in product([ONES, OATS, SOY], [ONES, MALE])]
    assert (fit.rank, len(fit.coefficients)) == (6, 6)
    assert list(fit.factors["feed"][3:]) == f_test(cells, [ONES, MALE])
    assert list(fit.factors["sex"][3:]) == f_test(cells, [ONES, OATS, SOY])


def test_the_first_level_gets_a_term_where_nothing_else_stands_for_it():
    means = fitted(x="feed", through_origin=True)
    assert estimates(means) == close([GAIN[level == FEED].mean() for level in ("corn", "oats", "soy")], digits=13)
    assert means.factors["feed"].reference is None
    assert list(means.factors["feed"][3:]) == f_test([ONES, OATS, SOY], [ONES])
    assert names(fitted(basis="dose*sex")) == ["intercept", "dose*sex=f", "dose*sex=m"]


def test_a_combination_with_no_rows_takes_a_degree_of_freedom_from_the_test():
    fit = fitted(basis="feed, sex, feed*sex", where='feed != "corn" or sex != "m"')
    kept = (FEED != "corn") | (SEX != "m")
    full = np.array([ONES, OATS, SOY, MALE, OATS * MALE, SOY * MALE])[:, kept]
    assert codes(fit) == ["rank-deficient"]
    assert list(fit.factors["feed*sex"][3:]) == f_test(full, full[:4], GAIN[kept])


def test_the_test_follows_the_errors_in_use():
    design = np.transpose([ONES, DOSE, OATS, SOY])
    influence = np.linalg.pinv(design)
    values = influence @ GAIN
    scaled = (GAIN - design @ values) / (1 - np.diag(design @ influence))
    covariance = ((influence * scaled**2) @ influence.T)[2:, 2:]
    wald = values[2:] @ np.linalg.solve(covariance, values[2:]) / 2
    assert fitted(x="dose,feed", errors="hc3").factors["feed"].f == close(wald, digits=9)


def test_with_known_noise_the_test_is_of_the_rise_in_chi2():
    full, reduced = (fitted(x=x, sigma="1+dose") for x in ("dose,feed", "dose"))
    assert full.factors["feed"].p == close(stats.chi2.sf(reduced.chi2 - full.chi2, 2), digits=9)


def test_the_report_names_the_reference_level(run):
    report = run("fit", table(**DATA), "-x", "dose,feed", "-y", "gain").stdout
    assert any(line.split()[:2] == ["feed", "corn"] for line in report.splitlines())


def test_levels_of_numbers_are_sorted_and_matched_by_value():
    data = saved("cyl,gain\n10,5\n4,1\n4.0,2\n1.000000000000000056e-01,7\n10,6\n0.1,9\n")
    fit = fitted(data, x="factor(cyl)")
    assert names(fit) == ["intercept", "cyl=4", "cyl=10"]
    assert estimates(fit) == [8, -6.5, -2.5]


def test_factor_takes_a_label_among_numbers_and_takes_dates():
    doses = fitted(table(c=["control", 10, 20] * 2, gain=range(6)), x="factor(c)")
    assert doses.factors["c"].levels == ("10", "20", "control")
    days = fitted(table(c=["2024-01-01", "2024-01-02"] * 2, gain=range(4)), x="factor(c)", at="c=2024-01-02")
    assert days.predictions[0].fit == 2


def test_a_pandas_category_is_one_even_if_its_levels_are_numbers():
    for levels in ([10, 2, 2, 10], ["10", "2", "2", "control"]):
        fit = fitted(pd.DataFrame({"lot": pd.Categorical(levels * 12), "gain": GAIN}), x="lot")
        assert len(fit.factors["lot"].levels) == len(set(levels))


def test_a_level_may_first_come_at_the_end_of_a_pipe():
    rows = "feed,gain\n" + "oats,1\nsoy,3\noats,2\n" * 40_000 + "corn,9\n"
    done = in_process("fit", "-x", "feed", "-y", "gain", "--get", "feed=soy", input=rows, text=True)
    assert float(done.stdout) == close(-6, digits=12)


def test_rows_without_a_level_are_dropped_and_counted_but_none_is_a_level():
    fit = fitted(saved("feed,gain\nnone,1\nsoy,4\n,50\nNA,60\nlost,70\nnone,2\nsoy,5\n"), x="feed", missing="lost")
    assert (estimates(fit), fit.dropped, codes(fit)) == ([1.5, 3], 3, ["rows-dropped"])


@pytest.mark.parametrize(
    ("cells", "x", "complaint"),
    [
        (["1", "2", "3o", "2", "1"], "c", "line 4.*'3o'"),
        (["1", "2", "3o", "2", "1"], "factor(c)", "line 4.*'3o'"),
        (["1.5~", "2.5~", "3.5~", "4.5~"], "c", r"line 2: '1.5~'.*factor\(c\)"),
        (["low"] * 300_000 + ["1.5"], "c", r"line 2: 'low'.*factor\(c\)"),
        (["a", "a", "a"], "c", "'a' in every row"),
        ([f"id{number}" for number in range(600)], "c", "more than 500 levels.*--by 'c'"),
        (list(range(600)), "factor(c)", "more than 500 levels.*--by 'c'"),
    ],
)
def test_a_column_that_is_no_category_is_refused(cells, x, complaint):
    with pytest.raises(lsqfit.DataError, match=complaint):
        fitted(table(c=cells, gain=range(len(cells))), x=x)


def test_levels_that_multiply_out_too_far_are_refused():
    a, b = np.transpose(list(product(range(30), range(20))))
    with pytest.raises(lsqfit.DataError, match=r"30 of 'a' and 20 of 'b'.*--by 'a'"):
        fitted({"a": a, "b": b, "gain": a + b}, basis="factor(a)*factor(b)")


@pytest.mark.parametrize(
    ("keywords", "advice"),
    [
        ({"x": "dose,feed", "degree": 2}, "--by 'feed'"),
        ({"x": "feed", "model": "spline"}, "--by 'feed'"),
        ({"model": "a*factor(dose)"}, "--basis"),
        ({"basis": "log(factor(dose))"}, "computes with a category"),
        ({"basis": "feed, factor(sex), sex"}, "twice"),
        ({"x": "dose,feed", "at_y": 5}, "--at feed=LEVEL"),
        ({"x": "dose", "weights": "factor(dose)"}, "-x or --basis"),
    ],
)
def test_what_a_category_cannot_do_is_refused_with_advice(keywords, advice):
    with pytest.raises(lsqfit.UsageError, match=advice):
        fitted(**keywords)


def test_all_x_names_the_text_columns_that_it_leaves_out():
    (warning,) = fitted(all_x=True).warnings
    assert "'feed' and 'sex'" in warning.message


def test_each_group_has_its_own_levels_and_a_changed_reference_is_pointed_out():
    groups = fitted(x="feed", by="sex", where='feed != "corn" or sex != "m"')
    assert [names(fit) for fit in groups.groups] == [["intercept", "feed=soy"], ["intercept", "feed=oats", "feed=soy"]]
    assert codes(groups) == ["other-reference"]
    assert groups.warnings[0].message.startswith("sex = m")


def test_a_saved_model_predicts_for_known_levels_and_counts_missing_ones():
    fitted(x="feed").save("model.json")
    found = lsqfit.load("model.json").predict(saved("id,feed\n1,soy\n2,\n3,corn\n"))
    assert found["fit"][[0, 2]] == close([GAIN[FEED == "soy"].mean(), GAIN[FEED == "corn"].mean()], digits=13)
    assert np.isnan(found["fit"][1])
    assert codes(found) == ["rows-dropped"]


def test_a_row_without_the_text_that_a_term_compares_gets_no_prediction():
    found = fitted(basis='(feed == "soy")').predict(saved("id,feed\n1,rye\n2,\n"))
    assert found["fit"][0] == close(GAIN[FEED != "soy"].mean(), digits=13)
    assert np.isnan(found["fit"][1])


def test_an_unknown_level_is_an_error_that_lists_the_known_ones():
    with pytest.raises(lsqfit.DataError, match=r"line 3, column 'feed': 'rye' .* 'corn', 'oats' and 'soy'"):
        fitted(x="dose,feed").predict(saved("dose,feed\n1,soy\n1,rye\n"))
    with pytest.raises(lsqfit.UsageError, match=r"'rye' .* 'corn', 'oats' and 'soy'"):
        fitted(x="dose,feed", at="dose=1,feed=rye")
    with pytest.raises(lsqfit.UsageError, match=r"'5' .* '4' and '6'"):
        fitted({"cyl": [4, 4, 6, 6], "gain": [1, 2, 3, 4]}, x="factor(cyl)", at=5)


def test_a_level_that_one_group_lacks_gets_no_answer_from_that_group():
    groups = fitted(x="feed", by="sex", where='feed != "corn" or sex != "m"', at="feed=corn")
    expected = GAIN[(FEED == "corn") & (SEX == "f")].mean()
    assert [fit.predictions[0].fit for fit in groups.groups] == [None, close(expected, digits=13)]


@pytest.mark.parametrize(("share", "is_answered"), [("dose", False), ("feed=oats,feed=soy", True)])
def test_only_a_shared_coefficient_tells_a_group_about_a_level_that_it_lacks(share, is_answered):
    groups = fitted(x="dose,feed", by="sex", share=share, where='feed != "soy" or sex != "m"', at="dose=1,feed=soy")
    assert [fit.predictions[0].fit is not None for fit in groups.groups] == [is_answered, True]


def test_a_category_whose_effect_is_shared_is_tested_on_all_groups():
    groups = fitted(x="dose,feed", by="sex", share="feed=oats,feed=soy")
    lines = [ONES, DOSE, MALE, MALE * DOSE]
    assert list(groups.groups[0].factors["feed"][3:]) == f_test([*lines, OATS, SOY], lines)


def test_shared_categories_take_weights_from_the_fit():
    groups = fitted(x="dose,feed", by="sex", share="all", weights="1/fit")
    alone = fitted(x="dose,feed", weights="1/fit")
    assert [each.estimate for each in groups.shared] == close(estimates(alone), digits=5)


def test_padding_does_not_make_a_level():
    padded = [name + "\0" * (row % 2) + " " * (row % 5 == 0) for row, name in enumerate(FEED.tolist())]
    fit = lsqfit.fit(table(dose=DOSE, feed=padded, gain=GAIN), x="dose,feed", y="gain")
    assert estimates(fit) == close(estimates(lsqfit.fit(DATA, x="dose,feed", y="gain")), digits=12)
