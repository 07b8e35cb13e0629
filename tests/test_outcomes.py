"""A y of words, and rows that a fit of counts cannot use."""

import numpy as np
import pytest

import lsqfit
from tests.support import close, estimates, table


@pytest.mark.parametrize("model", [{}, {"degree": "auto"}, {"model": "spline"}, {"x": "ln(dose),row"}])
def test_the_log_of_a_control_dose_is_named_and_costs_only_its_own_group(model):
    doses = np.r_[np.arange(12), np.arange(1, 13)]
    name = table(strain=["a"] * 12 + ["b"] * 12, dose=doses, dead=doses + 2, n=[20] * 24)
    options = {"x": "ln(dose)", "y": "dead", "family": "binomial", "trials": "n"} | model
    with pytest.raises(lsqfit.DataError, match=r"line 2: log\(dose\) is undefined"):
        lsqfit.fit(name, **options)
    assert lsqfit.fit(name, by="strain", **options).groups["b"].n == 12


@pytest.mark.parametrize("command", ["fit", "compare"])
def test_two_words_without_a_family_point_to_it(run, command):
    name = table(x=range(8), ill=["no", "no", "yes", "no", "yes", "no", "yes", "yes"])
    assert "give --family binomial." in run(command, name, "-x", "x", "-y", "ill", status=1).stderr
    run(command, name, "-x", "x", "-y", "ill", "--family", "binomial")


@pytest.mark.parametrize("y", ["ill", 'ill == "yes"', "ill,other"])
def test_an_outcome_that_is_blank_or_left_out_by_where_is_no_failure(y):
    ill = ["no", "no", "yes", "no", "yes", "no", "yes", "yes"]
    expected = lsqfit.fit(x=np.arange(8), y=np.equal(ill, "yes") * 1, family="binomial")
    name = table(x=range(10), ill=[*ill, "", "unsure"], other=["a", "b"] * 5)
    fit = lsqfit.fit(name, x="x", y=y, family="binomial", where='ill != "unsure"')
    if "," in y:
        assert fit.groups["P(other = b)"].n == 9
        fit = fit.groups["P(ill = yes)"]
    assert estimates(fit) == close(estimates(expected), digits=10)


def test_a_percentage_for_a_share_is_explained():
    fit = lsqfit.fit(x=[1, 2, 3, 4, 5, 6], y=[0, 0, 1, 0, 1, 1], family="binomial", at_y=50)
    assert "write 0.5 for 50%" in fit.warnings[-1].message
