"""The files in saved_models were written by released versions. They must keep opening: never write them again."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import lsqfit
from tests.support import SAMPLES, close, saved

FOLDER = Path(__file__).parent / "saved_models"
# For each kind: the sample, the options, and a point to predict at.
KINDS = {
    "line": ("standards.csv", {"weights": "1/conc^2"}, 30),
    "origin": ("line.csv", {"through_origin": True}, 3),
    "polynomial": ("overfit.csv", {"degree": 5}, 2.5),
    "dependent": ("predictors.csv", {"y": "rate", "x": "celsius,kelvin"}, "celsius=20,kelvin=293.15"),
    "basis": ("line.csv", {"basis": "x, sin(x)", "fix": "intercept=1"}, 3),
    "exp": ("growth.csv", {"model": "exp"}, 7.5),
    "power": ("standards.csv", {"model": "power"}, 30),
    "formula": ("decay.csv", {"model": "A*exp(-t/tau) + B", "sigma": "err"}, "t=15,err=20"),
    "groups": ("disks.csv", {"by": "host"}, "2025-03-10"),
}


def figures(model, point):
    return [value for each in model.predict(at=point).predictions for value in each[1:7]]


@pytest.mark.parametrize("errors", ["auto", "classical", "hc3", "correlated"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_model_predicts_the_same_after_saving(kind, errors):
    sample, options, point = KINDS[kind]
    fit = lsqfit.fit(SAMPLES / sample, save="model.json", errors=errors, **options)
    assert figures(lsqfit.load("model.json"), point) == close(figures(fit, point), digits=9)


@pytest.mark.parametrize("kind", KINDS)
def test_version_1_predicts_with_the_textbooks_errors(kind):
    sample, options, point = KINDS[kind]
    fit = lsqfit.fit(SAMPLES / sample, errors="classical", **options)
    assert figures(lsqfit.load(FOLDER / f"v1-{kind}.json"), point) == close(figures(fit, point), digits=9)


@pytest.mark.parametrize(
    ("name", "then"),
    [each for index in ("v2.json", "v3.json") for each in json.loads((FOLDER / index).read_text()).items()],
)
def test_later_versions_predict_as_they_did_when_they_were_written(name, then):
    now, before = (np.array(each, float) for each in (figures(lsqfit.load(FOLDER / name), then["at"]), then["figures"]))
    np.testing.assert_allclose(now, before, rtol=1e-12)  # a missing interval is NaN in both


def test_version_3_keeps_a_calibrations_limits():
    (found,) = lsqfit.load(FOLDER / "v3-calibration.json").predict(at_y=0.012).inverse
    assert found.below_decision_limit


def test_the_manual_is_enough_to_predict_from_a_file():
    (group,) = json.loads((FOLDER / "v2-unequal.json").read_text())["groups"]
    curve, noise, z = group["curve"], group["noise"], np.array([1, 30])
    error = group["sd"] * np.sqrt(z @ np.array(curve["inverse"], float) @ z)
    scatter = group["sd"] * np.interp(z @ np.array(curve["coefficients"], float), noise["at"], noise["factors"])
    reach = np.hypot(stats.t.ppf(0.975, group["dof"]) * error, stats.t.ppf(0.975, noise["dof"]) * scatter)
    (found,) = lsqfit.load(FOLDER / "v2-unequal.json").predict(30).predictions
    assert (noise["driver"], found.prediction_high) == ("fit", close(found.fit + reach, digits=12))


def test_a_saved_equation_is_not_held_to_the_limit_on_typed_ones(monkeypatch):
    fit = lsqfit.fit(SAMPLES / "overfit.csv", degree=5, save="m.json")
    monkeypatch.setattr("lsqfit.expressions.parse.MAX_TOKENS", 10)
    assert lsqfit.load("m.json").equations == (fit.equation,)


def test_a_parameter_may_share_its_name_with_a_column():
    fit = lsqfit.fit({"a": range(9), "c": [9, 6, 4.1, 3, 2.3, 1.8, 1.5, 1.4, 1.2]}, model="decay", save="m.json")
    assert lsqfit.load("m.json").predict(2.5).predictions == fit.predict(2.5).predictions


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:-40],
        lambda text: text.replace('"dof": 12', '"dof": 13'),
        lambda _: "[]",
        lambda _: "x,y\n1,2\n",
    ],
)
def test_a_damaged_file_is_refused(damage):
    with pytest.raises(lsqfit.DataError, match="damaged"):
        lsqfit.load(saved(damage((FOLDER / "v1-line.json").read_text())))


def test_a_newer_version_asks_for_an_upgrade():
    with pytest.raises(lsqfit.DataError, match=r"version 99.*Upgrade"):
        lsqfit.load(saved(json.dumps({"format": "lsqfit-model", "version": 99})))
