"""The process's entry point."""

import contextlib
import gc
import os
import sys
from typing import NoReturn

_TERMINATED = 143  # as a shell reports that signal


def run() -> NoReturn:
    """What this does beyond `main` saves a fifth of a short run."""
    gc.set_threshold(200_000, 20, 100)
    if sys.argv[1:2] not in (["solve"], ["cond"]):  # the others run their own threads, beside which BLAS's would spin
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # the caller has closed it
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
    if any(each.startswith(("--save", "--residuals", "--plot-file")) for each in sys.argv):
        import signal

        # An exception lets the drafts be removed. It waits for a library call to end, so other runs do without.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(_TERMINATED))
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


if __name__ == "__main__":
    run()
