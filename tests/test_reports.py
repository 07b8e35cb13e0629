"""What people read in a terminal and in a notebook."""

import io
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from rich.console import Console

import lsqfit
from tests.support import SAMPLES, saved, table


def numbers_in(text):
    return set(re.findall(r"[-\d.e+]*\d", text))


def test_names_print_as_text(run):
    path = saved("mass [kg] :smile:,\x1b[31m[/s]時\n1,2\n2,4\n3,7\n")
    report = run("fit", path).stdout
    assert "\x1b" not in report + run("fit", path, "-x", "no", status=2).stderr
    assert "\nmass [kg] :smile:  " in report
    assert "\\x1b[31m[/s]時" in report
    assert "\\u6642" in run("fit", path, "--plot", charset="ascii", env={"PYTHONIOENCODING": "ascii"}).stdout


def test_a_report_in_a_file_is_utf8_whatever_the_locale(run):
    assert "χ²".encode() in run("fit", SAMPLES / "line.csv", "--sigma", "0.5", charset="cp1252").stdout_bytes


@pytest.mark.parametrize("width", ["20", "1"])
@pytest.mark.parametrize(
    "arguments", ["fit overfit.csv --degree 5 --at 3", "compare overfit.csv", "cond hilbert20.csv"]
)
def test_a_narrow_terminal_cuts_no_number(run, arguments, width):
    command, sample, *options = arguments.split()
    wide, narrow = (
        run(command, SAMPLES / sample, *options, env={"COLUMNS": each, "FORCE_COLOR": "1", "TERM": "xterm"}).stdout
        for each in ("200", width)
    )
    assert numbers_in(narrow) == numbers_in(wide)
    assert narrow.count("\n") > wide.count("\n")


@pytest.mark.parametrize("width", range(30, 75, 7))
def test_a_value_is_never_parted_from_its_error(run, width):
    printed = run("fit", SAMPLES / "disks.csv", "--by", "host", "--degree", 3, env={"COLUMNS": str(width)}).stdout
    headers = [line.split() for line in printed.splitlines() if line.startswith("host ")]
    assert len(headers) > 1
    assert [header for header in headers if header[1] == "±"] == []


def test_a_width_of_zero_means_the_usual_one(run):
    zero, usual = (run("fit", SAMPLES / "line.csv", env={"COLUMNS": each}).stdout for each in ("0", "80"))
    assert zero == usual


def test_an_equation_in_a_pipe_stays_on_one_line(run):
    first = run("fit", SAMPLES / "overfit.csv", "--degree", 7, env={"COLUMNS": "40"}).stdout.splitlines()[0]
    assert first == "y = " + lsqfit.fit(SAMPLES / "overfit.csv", degree=7).equation


@pytest.mark.parametrize("groups", [3, 150])
def test_short_and_long_listings_keep_their_columns_in_line(run, groups):
    names = np.repeat([f"{'時' * (number % 3)}g{number}" for number in range(groups)], 3)
    path = table(g=names, x=[1, 2, 4] * groups, y=np.arange(3 * groups) ** 2)
    lines = run("fit", path, "--by", "g", env={"COLUMNS": "200"}).stdout.splitlines()
    rule = next(number for number, line in enumerate(lines) if line.startswith("─"))
    listing = lines[rule - 1 : rule + groups + 1]
    assert len({len(line) + line.count("時") for line in listing}) == 1
    assert [line.split()[0] for line in listing[2:]] == list(names[::3])


def test_colour_changes_nothing_but_the_style(run):
    arguments = ("fit", SAMPLES / "disks.csv", "--by", "host", "--plot")
    styled = run(*arguments, env={"FORCE_COLOR": "1", "TERM": "xterm", "COLUMNS": "80", "NO_COLOR": None}).stdout
    assert "\x1b[1m" in styled
    assert re.sub(r"\x1b\[[\d;]*m", "", styled) == run(*arguments, env={"COLUMNS": "80"}).stdout


def test_a_notebook_gets_tables_in_which_names_are_text():
    fit = lsqfit.fit({"<b>a&b": [1, 2, 3, 4], "y": [1, 3, 5, 7]}, plot=True)
    page = ElementTree.fromstring(fit._repr_html_())
    assert [[cell.text for cell in row][:2] for row in page.find("table/tbody")] == [
        ["intercept", "-1"],
        ["<b>a&b", "2"],
    ]
    assert page.find(".//b") is None
    assert "<b>a&b" in page.find("pre").text


def test_the_table_of_groups_says_what_the_parameters_are_and_gives_each_once(run):
    report = run("fit", SAMPLES / "compounds.csv", "--by", "compound", "--model", "4pl").stdout
    header = " ".join(line for line in report.splitlines() if line.startswith("compound ")).split()
    assert ("ec50" in header, "c" in header) == (True, False)
    assert "(Hill slope)" in " ".join(report.split())


def test_a_perfect_fit_is_best_for_that_reason():
    assert "the simplest perfect fit" in repr(lsqfit.compare(range(8), range(1, 17, 2), degrees="1-3"))


def test_groups_that_all_fail_and_have_many_warnings(run):
    path = table(g=range(25), x=[1] * 25, y=[""] * 24 + [1])
    done = run("fit", path, "-x", "log(x-1)", "-y", "y", "--by", "g", status=3)
    assert "None of the 25 groups could be fitted" in done.stdout
    assert "5 more of the kind group-failed" in done.stderr
    assert "more, in `warnings`" in repr(lsqfit.fit(path, x="log(x-1)", y="y", by="g"))


def test_each_groups_category_is_tested_as_a_whole():
    data = {"g": [*"aaaabbbb"], "site": [*"nnssnnss"], "y": [1, 2, 5, 7, 1, 3, 2, 5]}
    assert re.search(r"as a whole.*\n.*\na +site +n +16\.2 ", repr(lsqfit.fit(data, x="site", y="y", by="g")))


def test_a_long_equation_gives_way_to_the_table():
    data = {"site": [f"site {each}" for each in range(30)] * 2, "y": np.sqrt(np.arange(60))}
    assert "The equation is long" in repr(lsqfit.fit(data, x="site", y="y", errors="classical"))


def test_many_predictions_are_cut_short():
    assert "and 50 more rows" in repr(lsqfit.fit([1, 2, 3], [2, 4, 7]).predict(np.arange(250)))


def test_rich_prints_a_result_as_its_report():
    fit, console = lsqfit.fit([1, 2, 3], [2, 4, 7]), Console(width=100, file=io.StringIO())
    console.print(fit)
    assert console.file.getvalue().rstrip() == repr(fit)


def test_an_inconsistent_system_of_many_unknowns():
    report = repr(lsqfit.solve(np.ones((2, 10)), [1, 2]))
    assert "The system is inconsistent" in report
    assert "has all 9 null vectors" in report
