"""JSON, CSV and --get."""

import csv
import io
import os
import sys

import numpy as np
import pytest

import lsqfit
from lsqfit import arrow
from lsqfit.results.predictions import Annotated
from lsqfit.show.csv import csv_block, csv_pieces
from tests.support import SAMPLES, saved, table

LINE = "1 3\n2 5\n3 7\n"
NOISY = "x,y\n1,2\n2,4.5\n3,6\n4,9\n"


@pytest.mark.parametrize(("name", "printed"), [("slope", "2.0"), ("intercept", "1.0"), ("n", "3"), ("fit", "9.0")])
def test_get_prints_one_bare_number(run, name, printed):
    assert run("fit", "--at", 4, "--get", name, stdin=LINE).stdout == printed + "\n"


def test_get_reaches_any_value_of_the_json_in_the_order_asked(run, run_json):
    result = run_json("fit", "--at", "5,6", stdin=NOISY)
    expected = {
        "x.std_error": [result["coefficients"][1]["std_error"]],
        "coefficients.p": [each["p"] for each in result["coefficients"]],
        "std_error": [each["std_error"] for each in result["predictions"]],
        "extrapolated": ["true", "true"],
        "degree": [1],
        "input.delimiter": [","],
    }
    asked = [word for name in expected for word in ("--get", name)]
    printed = run("fit", "--at", "5,6", *asked, stdin=NOISY).stdout
    assert printed.split() == [str(value) for values in expected.values() for value in values]


def test_a_name_with_two_meanings_is_refused_with_spellings_that_work(run):
    assert "coefficients.x or inverse.x" in run("fit", "--at-y", 3, "--get", "x", stdin="x y\n" + LINE, status=2).stderr
    both = run("fit", "--at-y", 3, "--get", "coefficients.x", "--get", "inverse.x", stdin="x y\n" + LINE)
    assert list(map(float, both.stdout.split())) == pytest.approx([2, 1])


def test_get_keeps_a_line_for_each_group(run):
    x = [1, 2, 3, 4, 5, 6, 7, 8]
    path = table(g=[*"aaaaaaaa", *"bbbbbbbb"], x=x * 2, y=[2 * each for each in x] + [3 * each**2 for each in x])
    assert run("fit", path, "--by", "g", "--degree", "auto", "--get", "x^2").stdout == "nan\n3.0\n"
    assert "There are" in run("fit", path, "--by", "g", "--get", "slop", status=2).stderr


def test_an_undefined_value_is_an_error_and_not_a_word(run):
    assert run("fit", "--get", "residual_sd", stdin="1 3\n2 5\n", status=1).stdout == ""


def test_the_shape_of_json_does_not_depend_on_the_data(run_json):
    texts = ["x,y\n1,2\n", "x,y\n1,5\n1,5\n1,5\n", "x,y\n1,1e300\n2,-1e300\n3,1e299\n4,0\n"]
    results = [run_json("fit", "--sigma", "1.0", "--at", 2, "--at-y", 5, stdin=text) for text in texts]
    assert list(results[0]) == list(results[1]) == list(results[2])
    assert results[0]["residual_sd"] is None


def test_json_is_the_results_dictionary_however_many_groups(run_json):
    path = table(g=np.repeat(np.arange(1001), 3), x=[1, 2, 4] * 1001, y=np.arange(3003) % 7)
    assert run_json("fit", path, "--by", "g") == lsqfit.fit(path, by="g").to_dict()


def test_streamed_predictions_are_one_object_with_their_warnings(run_json):
    lsqfit.fit(SAMPLES / "line.csv", save="m.json")
    result = run_json("predict", "m.json", table(load=[1, 2, 99]))
    assert result == lsqfit.load("m.json").predict("data.csv").to_dict()
    assert [each["code"] for each in result["warnings"]] == ["extrapolation"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs a file name that is not text")
def test_json_survives_a_file_name_that_is_not_unicode(run_json):
    name = os.fsdecode(b"caf\xe9.csv")
    assert run_json("fit", saved(NOISY, name))["input"]["files"] == [name]


def test_columns_come_back_from_csv_to_the_last_bit():
    rng, size = np.random.default_rng(0), 9000
    wide = rng.normal(size=size) * 10.0 ** rng.integers(-300, 300, size)
    texts = rng.choice(["null", "a,b", 'say "],["', "two\nlines", "-1.5", ""], size)
    columns = {"t": texts, "a": wide, "b": np.where(wide > 0, np.nan, 1), "n": np.arange(size), "is": wide > 0}
    header, *rows = csv.reader(io.StringIO(b"".join(csv_pieces(columns)).decode()))
    assert header == list(columns)
    assert [(t, float(a), b, int(n), flag) for t, a, b, n, flag in rows] == [
        (texts[row], value, "" if value > 0 else "1.0", row, str(value > 0).lower()) for row, value in enumerate(wide)
    ]


@pytest.mark.parametrize("option", [("--by", "g", "--format", "csv"), ("--residuals", "-")])
@pytest.mark.parametrize(
    ("cell", "written"), [("=1+1", "'=1+1"), ("-2+3", "'-2+3"), ("@a", "'@a"), ("-1.5", "-1.5"), ("a,b", "a,b")]
)
def test_no_cell_is_a_formula_for_a_spreadsheet(run, option, cell, written):
    path = saved("g,x,y\n" + "".join(f'"{each}",{x},{x * x}\n' for each in (cell, "plain") for x in (1, 2, 3)))
    _, *rows = csv.reader(io.StringIO(run("fit", path, "-x", "x", "-y", "y", *option).stdout))
    assert {row[0] for row in rows} == {written, "plain"}


@pytest.fixture(params=[np.inf, 0], ids=["numpy", "Arrow"])
def either_join(request, monkeypatch):
    monkeypatch.setattr(arrow, "_BLOCKS_WITHOUT_ARROW", request.param)


@pytest.mark.usefixtures("either_join")
def test_an_input_row_may_be_written_twice_or_not_at_all():
    block = Annotated(b'a,1\nbb,2\n"c\nc",3\n', {"x": np.array([0.5, 1.5, np.nan])}, np.array([0, 2, 2]))
    assert csv_block(block) == b'a,1,0.5\n"c\nc",3,1.5\n"c\nc",3,\n'


@pytest.mark.usefixtures("either_join")
@pytest.mark.parametrize("signs", ["-1.", "-1.e+a", '-1.=+@,"\n\r\t €%a'])
def test_the_inputs_rows_are_written_as_any_other_text_is(signs):
    rng = np.random.default_rng(1)
    for _ in range(300):
        cells = [["".join(rng.choice(list(signs), rng.integers(4))) for _ in range(2)] for _ in range(2)]
        quoted = [
            ['"' + cell.replace('"', '""') + '"' if set(cell) & set(',"\r\n') else cell for cell in row]
            for row in cells
        ]
        ours = {"fit": np.array([np.nan, -1.5]), "extrapolated": np.array([True, False])}
        block = Annotated("".join(",".join(row) + "\n" for row in quoted).encode(), ours)
        _, expected = csv_pieces(dict(zip("ab", zip(*cells, strict=True), strict=True)) | ours)
        assert csv_block(block) == expected


def test_csv_has_the_predictions_in_place_of_the_coefficients(run):
    lines = run("fit", "--at", 4, "--format", "csv", stdin="1 3\n2 5\n3 7\n").stdout.splitlines()
    assert (len(lines), lines[1].split(",")[:2], lines[1].split(",")[-1]) == (2, ["4.0", "9.0"], "true")


def test_get_of_groups_and_of_an_end_with_several_meanings(run):
    rows = "g,x,y\na,1,3\na,2,5\na,3,8\nb,1,1\nb,2,2\n"
    assert run("fit", "--by", "g", "--get", "n", stdin=rows).stdout == "3\n2\n"
    assert (
        "several meanings" in run("fit", "--at", 1, "--at-y", 4, "--get", "extrapolated", stdin=rows, status=2).stderr
    )


@pytest.mark.parametrize("groups", [(), ("--by", "smoker")])
def test_get_takes_a_name_for_its_coefficient_and_not_its_odds_ratio(run, groups):
    def get(name):
        options = ("-x", "age", "-y", "ill", "--family", "binomial", *groups, "--get", name)
        return run("fit", SAMPLES / "clinic.csv", *options).stdout

    assert get("age") == get("coefficients.age") != get("ratios.age")
