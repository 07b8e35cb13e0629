"""Whatever needs the rows twice, or in groups, gets all of them: from a pipe as from a file, and in flat memory."""

import errno
import json
import subprocess
import sys

import numpy as np
import pytest

import lsqfit
from lsqfit.core.passes import merged
from tests.support import ENVIRONMENT, close, estimates, in_process, oracle, std_errors, table

LONG = 150_000  # rows: several times the head of a pipe, which is always kept


def long_decay():
    rng = np.random.default_rng(0)
    x = np.linspace(0, 4, LONG)
    return table(x=x.round(7), y=(50 * np.exp(-x / 2) * (1 + 0.01 * rng.normal(size=LONG))).round(7))


@pytest.mark.parametrize(
    "arguments",
    [
        ("fit", "--model", "exp"),
        ("fit", "--degree", "3", "--robust"),
        ("fit", "--model", "decay"),
        ("compare", "--models", "line,exp"),
    ],
    ids=" ".join,
)
def test_a_long_pipe_gives_what_its_file_does(arguments):
    name = long_decay()
    with open(name, "rb") as stream:
        piped = json.loads(in_process(*arguments, "--json", input=stream.read()).stdout)
    stored = json.loads(in_process(*arguments, name, "--json").stdout)
    assert piped["n"] == stored["n"] > 0.99 * LONG
    for key in ("sse", "cv_rmse"):
        assert piped.get("best", piped).get(key, 1) == close(stored.get("best", stored).get(key, 1), digits=8)


def test_later_passes_give_the_same_whether_or_not_the_numbers_could_be_kept(monkeypatch):
    rng = np.random.default_rng(2)
    x, site = rng.uniform(0, 4, 2 * LONG).round(6), rng.choice(["a", "b", "c"], 2 * LONG)
    y = (x + (site == "b") + rng.normal(0, 1, 2 * LONG)).round(6).astype(object)
    y[LONG] = "NA"
    name = table(x=x, site=site, y=y)
    kept = lsqfit.fit(name, x="x,site", y="y").to_dict()

    def full_disk():
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("tempfile.TemporaryFile", full_disk)
    assert lsqfit.fit(name, x="x,site", y="y").to_dict() == kept
    assert (kept["n"], kept["dropped"]) == (2 * LONG - 1, 1)


def test_knots_that_are_chosen_on_a_sample_are_fitted_to_every_row():
    rng = np.random.default_rng(3)
    x = np.tile(np.linspace(0, 6, 1000), 600)
    fit = lsqfit.fit(x, np.sin(x) + rng.normal(0, 1, len(x)), model="spline", at=[1, 3, 5])
    assert fit.n == len(x)
    assert [each.fit for each in fit.predictions] == pytest.approx(np.sin([1, 3, 5]), abs=0.02)


def test_residuals_of_a_long_pipe_have_every_row():
    with open(long_decay(), "rb") as stream:
        assert in_process("fit", "--residuals", "-", input=stream.read()).stdout.count(b"\n") == LONG + 1


def test_a_log_fit_takes_sigma_in_the_units_of_y():
    x, y, sigma = [0, 1, 2, 3, 4], np.array([100, 52, 24, 13, 5.5]), np.array([2, 2, 1, 1, 1.5])
    (intercept, slope), _, inverse = oracle([[1] * 5, x], np.log(y).tolist(), ((y / sigma) ** 2).tolist())
    fit = lsqfit.fit(x=x, y=y, sigma=sigma, model="exp")
    assert estimates(fit) == close([np.exp(float(intercept)), float(slope)], digits=12)
    assert std_errors(fit)[1] == close(float(inverse[1][1]) ** 0.5, digits=12)


def test_adjusted_r2_charges_for_each_coefficient():
    x, y = np.arange(8), np.array([1, 3, 2, 6, 5, 9, 7, 12])
    sse = float(oracle([[1] * 8, x.tolist(), (x**2).tolist()], y.tolist())[1])
    assert lsqfit.fit(x=x, y=y, degree=2).adjusted_r2 == close(1 - sse / 5 / y.var(ddof=1), digits=12)


@pytest.mark.parametrize(
    "options", [{"model": "decay"}, {"degree": 2, "robust": True}, {"model": "decay", "robust": True}], ids=str
)
def test_each_group_gets_the_fit_that_it_would_alone(options):
    rng = np.random.default_rng(1)
    x, group = np.repeat(np.linspace(0, 5, 30), 2), np.tile([1, 2], 30)
    y = 10 * np.exp(-x / (4 * group)) + rng.normal(0, 0.05, 60)
    y[21] += 3 * ("robust" in options)
    together = lsqfit.fit({"x": x, "y": y, "g": group}, by="g", **options)
    for number, each in enumerate(together.groups, 1):
        alone = lsqfit.fit(x=x[group == number], y=y[group == number], **options)
        assert (each.fit.n, estimates(each.fit)) == (alone.n, close(estimates(alone), digits=6))
    assert [each.fit.n for each in together.groups] == [30, 30 - ("robust" in options)]


_PEAK_OF_A_PIPE = """
import resource, subprocess, sys
child = subprocess.Popen([sys.executable, "-m", "lsqfit", "fit", "--jobs", "2", *sys.argv[2:]], stdin=subprocess.PIPE,
                         stdout=subprocess.DEVNULL)
rows = "".join(f"{i % 997 / 100},{3 + i % 997 / 50 + i * 7919 % 101 / 100}\\n" for i in range(100_000)).encode()
for _ in range(int(sys.argv[1])):
    child.stdin.write(rows)
child.stdin.close()
assert child.wait() == 0
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's peak memory")
@pytest.mark.parametrize("options", [(), ("--model", "exp"), ("--model", "a+b*x^c")], ids=str)
def test_memory_does_not_grow_with_the_rows(options):
    def kilobytes(repeats):
        command = [sys.executable, "-c", _PEAK_OF_A_PIPE, str(repeats), *options]
        return int(subprocess.run(command, env=ENVIRONMENT, capture_output=True, check=True).stdout)

    # Chunks have reached their full size in both runs, and the threads' timing moves a peak by up to 65 MB.
    # Holding the 14 million further rows would take 224 MB.
    assert kilobytes(200) < kilobytes(60) + 110_000


def test_tuples_dicts_and_lists_add_up_part_by_part():
    one, other = (1, [2], {"a": 1, "b": None}, None), (10, [3], {"b": 5, "a": 2, "c": 7}, None)
    assert merged(one, other) == (11, [2, 3], {"a": 3, "b": 5, "c": 7}, None)
