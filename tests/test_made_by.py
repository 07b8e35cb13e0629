"""Results and saved models tell what made them, and nothing about the data or the machine."""

import io
import json
from pathlib import Path

import numpy as np
import pytest

import lsqfit
from lsqfit.options import options_to_record
from tests.support import SAMPLES


def test_the_options_repeat_the_fit(run_json):
    options = ["--model", "A*exp(-t/tau) + B", "-y", "counts", "--sigma", "err", "--bounds", "B=0:", "--at", "1,2"]
    result = run_json("fit", SAMPLES / "decay.csv", *options, "--level", "0.9", "--save", "m.json")
    assert result["made_by"] == {
        "version": lsqfit.__version__,
        "options": {
            "y": "counts",
            "model": "A*exp(-t/tau) + B",
            "sigma": "err",
            "at": ["1", "2"],
            "bounds": {"B": [0, None]},
            "level": 0.9,
        },
    }
    assert lsqfit.fit(str(SAMPLES / "decay.csv"), **result["made_by"]["options"]).to_dict() == result
    assert json.loads(Path("m.json").read_text())["made_by"] == result["made_by"]


def test_a_model_that_is_saved_again_keeps_its_maker():
    fit = lsqfit.fit(SAMPLES / "line.csv", degree=2, save="m.json")
    lsqfit.load("m.json").save("again.json")
    assert lsqfit.load("again.json").made_by == fit.made_by
    lsqfit.load(Path(__file__).parent / "saved_models" / "v1-line.json").save("old.json")
    assert lsqfit.load("old.json").made_by is None


def test_arrays_streams_and_callbacks_stay_out():
    x = np.arange(30.0)
    given = {"weights": x + 1, "at": x[:3], "at_y": list(x), "residuals": io.BytesIO(), "progress": lambda *_: None}
    fit = lsqfit.fit(x, x + np.sin(x), through_origin=np.True_, **given)
    assert json.loads(json.dumps(fit.made_by.options)) == {
        "x": ["x"],
        "y": "y",
        "through_origin": True,
        "weights": "weights",
    }


def test_paths_and_addresses_stay_out():
    given = {"scheduler": "tls://ann:secret@example.org", "save": "/home/ann/m.json", "plot_file": "a.png", "jobs": 2}
    assert options_to_record("fit", given) == {}
    assert options_to_record("solve", {"check": "/home/ann/x.csv"}) == {}


@pytest.mark.parametrize(
    ("arguments", "options"),
    [
        (["fit", SAMPLES / "disks.csv", "--by", "host"], {"by": ["host"]}),
        (["compare", SAMPLES / "line.csv", "--degrees", "1-2"], {"degrees": [1, 2]}),
        (["predict", "m.json", SAMPLES / "line.csv", "--level", "0.5"], {"level": 0.5}),
        (["predict", "m.json", "--at-y", "3"], {"at_y": [3]}),
        (["solve", SAMPLES / "underconstrained.csv", "--norm", "1"], {"norm": "1"}),
        (["cond", SAMPLES / "touchy.csv", "--inverse"], {"inverse": True}),
    ],
)
def test_every_command_tells(run_json, arguments, options):
    lsqfit.fit(SAMPLES / "line.csv", save="m.json")
    assert run_json(*arguments)["made_by"]["options"] == options


def test_get_takes_an_option_only_by_its_whole_path(run):
    arguments = ["fit", SAMPLES / "line.csv", "--degree", "auto", "--get"]
    assert run(*arguments, "degree", "--get", "made_by.options.degree").stdout == "1\nauto\n"
    assert "there is no 'skip'" in run(*arguments, "skip", "--skip", "0", status=2).stderr
