import errno
import os
import re
import signal
import subprocess
import sys
import time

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
    by_host = ("fit", SAMPLES / "disks.csv", "--by", "host")
    for arguments in (by_host, ("fit", SAMPLES / "line.csv", "--residuals", "-"), ("cond", SAMPLES / "touchy.csv")):
        assert not imported(*arguments) & {"pandas", "pyarrow", "scipy", "matplotlib", "rich"}
    assert imported("fit", table(repeats=50_000, x=[1, 2], y=[3, ""]), "--residuals", "rows.csv") & {
        "pandas",
        "pyarrow",
    } == {"pyarrow"}


def test_version():
    assert in_process("--version").stdout.decode().split() == ["lsqfit", lsqfit.__version__]


@pytest.mark.parametrize("command", ["fit", "compare", "predict", "solve", "cond"])
def test_help_opens_with_examples_and_groups_its_options(run, command):
    text = run(command, "--help").stdout
    assert text.index("Examples:") < text.index("\nMost used:") < text.index("\nOutput:") < text.index("\nRunning:")


def test_strict_turns_a_warning_into_status_1(run):
    assert "Warning: Left out 1 row" in run("fit", "--strict", stdin=LINE + "4 NA\n", status=1).stderr
    run("fit", "--strict", stdin=LINE)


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


def with_a_draft_under_way(name, disposition):
    """A run that has written its model's draft, and whose rows overfill the pipe."""
    process = subprocess.Popen(
        [*COMMAND, "fit", table(repeats=100_000, x=[1, 2], y=[3, 5]), "--residuals", "-", "--save", "m.json"],
        env=ENVIRONMENT,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.Signals[name], disposition),
    )
    process.stdout.readline()
    assert any(each.startswith(".lsqfit-") for each in os.listdir())
    return process


@POSIX
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGALRM", "SIGXCPU"])
def test_a_signal_that_ends_a_run_leaves_no_draft_though_nobody_reads_on(name):
    with with_a_draft_under_way(name, signal.SIG_DFL) as process:
        while process.poll() is None:  # Python holds back one that comes just before a write that blocks
            process.send_signal(signal.Signals[name])
            time.sleep(0.01)
        assert (process.returncode, process.stderr.read()) == (128 + signal.Signals[name], b"")
    assert os.listdir() == ["data.csv"]


@POSIX
def test_under_nohup_a_run_outlives_its_terminal():
    with with_a_draft_under_way("SIGHUP", signal.SIG_IGN) as process:
        process.send_signal(signal.SIGHUP)
        process.communicate()
    assert (process.returncode, sorted(os.listdir())) == (0, ["data.csv", "m.json"])


@POSIX
def test_a_terminal_on_standard_input_gets_the_usage():
    ours, theirs = os.openpty()
    done = in_process("fit", stdin=theirs, timeout=60)
    os.close(ours), os.close(theirs)
    assert (done.returncode, done.stderr[:6]) == (2, b"Usage:")


@POSIX
@pytest.mark.parametrize("arguments", ["fit data.csv --residuals -", "predict m.json data.csv --format csv"])
def test_a_terminal_gets_no_escape_character_from_a_cell(arguments):
    lsqfit.fit(saved("x,y,note\n1,2,\x1b[2J\n2,4,\x9b\n3,7,c\n"), save="m.json")
    ours, theirs = os.openpty()
    subprocess.run([*COMMAND, *arguments.split()], env=ENVIRONMENT, stdout=theirs, check=True)
    os.close(theirs)
    with open(ours, "rb", buffering=0) as terminal:
        shown = b""
        while shown.count(b"\n") < 4:
            shown += terminal.read(4096)
    assert rb"1,2,\x1b[2J," in shown
    assert rb"2,4,\x9b," in shown
    assert b"1,2,\x1b[2J," in in_process(*arguments.split()).stdout


def test_on_windows_a_closed_pipe_is_an_invalid_argument(run, monkeypatch):
    def closed(_):
        monkeypatch.setattr(sys, "platform", "win32")
        raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr("lsqfit.cli.output.write", closed)
    assert run("fit", "--json", "--save", "m.json", stdin=LINE, status=141).stderr == ""
    assert os.listdir() == ["m.json"]


def test_long_work_shows_a_bar_on_a_terminal(monkeypatch, capsys):
    from lsqfit.cli import output as bars

    monkeypatch.setattr(bars, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    with bars.progress_bar() as progress:
        lsqfit.fit(saved(LINE, "[a].csv"), progress=progress)
    assert "Reading [a].csv" in capsys.readouterr().err


def test_one_long_cell_does_not_widen_every_row(run):
    lsqfit.fit([1, 2, 4], [3, 5, 10]).save("model.json")
    saved("x,note\n" + "1,a\n" * 2000 + f"2,{'b' * 50_000}\n")
    printed = run("predict", "model.json", "data.csv").stdout
    assert "b" * 50_000 in printed
    assert len(printed) < 500_000


def test_the_tables_to_choose_from_have_a_line_each(run):
    text = "Sample\nx,y\n1,2\n2,4\n3,7\n\nDark\nx,y\n1,0\n2,1\n3,0\n"
    lines = run("fit", saved(text), status=1).stderr.splitlines()
    assert [line[:5] for line in lines] == ["Error", "  1: ", "  2: "]
