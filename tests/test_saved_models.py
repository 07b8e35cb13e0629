"""The files in saved_models were written by released versions. They must keep opening: never write them again."""

import json
from pathlib import Path

import pytest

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


@pytest.mark.parametrize("kind", KINDS)
def test_a_model_predicts_the_same_after_saving(kind):
    sample, options, point = KINDS[kind]
    fit = lsqfit.fit(SAMPLES / sample, save="model.json", **options)
    expected = fit.predict(at=point).predictions
    for path in ("model.json", *FOLDER.glob(f"v*-{kind}.json")):
        for found, wanted in zip(lsqfit.load(path).predict(at=point).predictions, expected, strict=True):
            assert found[1:7] == close(wanted[1:7], digits=9)
    assert (FOLDER / f"v1-{kind}.json").exists()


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
