"""The process's entry point."""

import contextlib
import gc
import os
import sys
from typing import NoReturn

from lsqfit.read.threads import BLAS_THREAD_SETTINGS

# These end a process unless it catches them.
# Python deals with SIGINT, SIGPIPE and SIGXFSZ, and a crash must not go on.
_ENDING_SIGNALS = "SIGHUP SIGQUIT SIGTERM SIGUSR1 SIGUSR2 SIGALRM SIGVTALRM SIGPROF SIGXCPU SIGPOLL SIGPWR SIGBREAK"


def run() -> NoReturn:
    """What this does beyond `main` saves a fifth of a short run."""
    gc.set_threshold(200_000, 20, 100)
    if sys.argv[1:2] not in (["solve"], ["cond"]):  # the others run their own threads, beside which BLAS's would spin
        for name in BLAS_THREAD_SETTINGS:
            os.environ.setdefault(name, "1")
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # the caller has closed it
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
    if any(each.startswith(("--save", "--residuals", "--plot-file")) for each in sys.argv):
        _exit_cleanly_on_signals()
    from lsqfit.cli.main import main

    status = 0
    try:
        main(prog_name="lsqfit", windows_expand_args=False)
    except SystemExit as ended:
        status = ended.code if isinstance(ended.code, int) else int(bool(ended.code))
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError):
            stream.flush()
    os._exit(status)  # all files are closed; tearing down numpy and Arrow would only take time


def _exit_cleanly_on_signals() -> None:
    """An exception lets the drafts be removed. It waits for a library call to end, so other runs do without."""
    import signal

    named = [getattr(signal, name) for name in _ENDING_SIGNALS.split() if hasattr(signal, name)]
    real_time = range(signal.SIGRTMIN, signal.SIGRTMAX + 1) if hasattr(signal, "SIGRTMIN") else ()
    caught = [each for each in (*named, *real_time) if signal.getsignal(each) == signal.SIG_DFL]  # nohup ignores SIGHUP

    def end(number: int, _: object) -> NoReturn:
        for each in caught:  # a terminal that closes may send two, and the second must not cut the removal short
            signal.signal(each, lambda *_: None)
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # what is left to print must wait for no reader
        sys.exit(128 + number)  # as a shell reports it

    for each in caught:
        signal.signal(each, end)


if __name__ == "__main__":
    run()
