import os
import re
import signal
import subprocess
import sys

import pytest

import lsqfit
from tests.support import COMMAND, ENVIRONMENT, SAMPLES, in_process, saved, table

POSIX = pytest.mark.skipif(os.name != "posix", reason="needs signals and terminals")
LINE = "1 3\n2 5\n3 7\n"


def imported(*arguments):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], *map(str, arguments)],
        env=ENVIRONMENT,
        capture_output=True,
        text=True,
        check=True,
    )
    return set(re.findall(r"\| +(\w+)", done.stderr))


def test_heavy_libraries_load_only_on_need():
    assert imported("fit", "--help") & {"click", "numpy"} == {"click"}
    for arguments in (("fit", SAMPLES / "disks.csv", "--by", "host"), ("cond", SAMPLES / "touchy.csv")):
        assert not imported(*arguments) & {"pandas", "pyarrow", "scipy", "matplotlib"}
    assert imported("fit", table(repeats=50_000, x=[1, 2], y=[3, ""]), "--residuals", "rows.csv") & {
        "pandas",
        "pyarrow",
    } == {"pyarrow"}


def test_version():
    assert in_process("--version").stdout.decode().split() == ["lsqfit", lsqfit.__version__]


@pytest.mark.parametrize("command", ["fit", "compare", "predict", "solve", "cond"])
def test_help_opens_with_examples_and_groups_its_options(run, command):
    text = run(command, "--help").stdout
    assert text.index("Examples:") < text.index("\nOutput:") < text.index("\nRunning:")


@pytest.mark.parametrize(("name", "printed"), [("slope", "2.0"), ("intercept", "1.0"), ("n", "3"), ("fit", "9.0")])
def test_get_prints_one_bare_number(run, name, printed):
    assert run("fit", "--at", 4, "--get", name, stdin=LINE).stdout == printed + "\n"


def test_strict_turns_a_warning_into_status_1(run):
    assert "Warning: Left out 1 row" in run("fit", "--strict", stdin=LINE + "4 NA\n", status=1).stderr
    run("fit", "--strict", stdin=LINE)


def test_the_shape_of_json_does_not_depend_on_the_data(run_json):
    texts = ["x,y\n1,2\n", "x,y\n1,5\n1,5\n1,5\n", "x,y\n1,1e300\n2,-1e300\n3,1e299\n4,0\n"]
    results = [run_json("fit", "--sigma", "1.0", "--at", 2, "--at-y", 5, stdin=text) for text in texts]
    assert list(results[0]) == list(results[1]) == list(results[2])
    assert results[0]["residual_sd"] is None


def test_names_print_as_text(run):
    path = saved("mass [kg],\x1b[31m[/s]時\n1,2\n2,4\n3,7\n")
    report = run("fit", path).stdout
    assert "\x1b" not in report + run("fit", path, "-x", "no", status=2).stderr
    assert "mass [kg]" in report
    assert "\\x1b[31m[/s]時" in report
    assert "\\u6642" in run("fit", path, "--plot", charset="ascii", env={"PYTHONIOENCODING": "ascii"}).stdout


@pytest.mark.parametrize(
    "arguments", ["fit overfit.csv --degree 5 --at 3", "compare overfit.csv", "cond hilbert20.csv"]
)
def test_a_narrow_terminal_cuts_no_number(run, arguments):
    command, sample, *options = arguments.split()
    wide, narrow = (run(command, SAMPLES / sample, *options, env={"COLUMNS": width}).stdout for width in ("200", "20"))
    assert set(re.findall(r"[-\d.e+]*\d", narrow)) == set(re.findall(r"[-\d.e+]*\d", wide))
    assert narrow.count("\n") > wide.count("\n")


@POSIX
def test_a_closed_pipe_ends_quietly_and_the_model_is_still_saved():
    arguments = [*COMMAND, "fit", table(repeats=100_000, x=[1, 2], y=[3, 5]), "--residuals", "-", "--save", "m.json"]
    with subprocess.Popen(arguments, env=ENVIRONMENT, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert b"residual" in process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)
    assert lsqfit.load("m.json").predict([10])["fit"][0] == pytest.approx(21)


@POSIX
def test_ctrl_c_ends_quietly():
    def hear_interrupts():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(
        [*COMMAND, "fit"], env=ENVIRONMENT, stdin=subprocess.PIPE, stderr=subprocess.PIPE, preexec_fn=hear_interrupts
    ) as process:
        process.stdin.write(b"1,2\n2,4\n" * 1_000_000)  # more than a pipe holds, so the fit is under way
        process.stdin.flush()
        process.send_signal(signal.SIGINT)
        assert (process.communicate()[1], process.returncode) == (b"", 130)


@POSIX
def test_a_terminal_on_standard_input_gets_the_usage():
    ours, theirs = os.openpty()
    done = in_process("fit", stdin=theirs, timeout=60)
    os.close(ours), os.close(theirs)
    assert (done.returncode, done.stderr[:6]) == (2, b"Usage:")


def test_colour_changes_nothing_but_the_style(run):
    arguments = ("fit", SAMPLES / "disks.csv", "--by", "host", "--plot")
    styled = run(*arguments, env={"FORCE_COLOR": "1", "TERM": "xterm", "COLUMNS": "80", "NO_COLOR": None}).stdout
    assert "\x1b[1m" in styled
    assert re.sub(r"\x1b\[[\d;]*m", "", styled) == run(*arguments, env={"COLUMNS": "80"}).stdout


def test_long_work_shows_a_bar_on_a_terminal(monkeypatch, capsys):
    from lsqfit.cli import progress as bars

    monkeypatch.setattr(bars, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    with bars.progress_bar() as progress:
        lsqfit.fit(saved(LINE, "[a].csv"), progress=progress)
    assert "Reading [a].csv" in capsys.readouterr().err
