"""Time lsqfit and its peers in turn, as whole processes, and check that their answers agree. For Linux and macOS."""

import argparse
import compileall
import math
import multiprocessing
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from answers import output
from jobs import SETUP, SUITES, Job

HERE = Path(__file__).parent


def filled(command: str, path: Path) -> str:
    python = shlex.quote(sys.executable)
    command = command.replace("PEER", f"{python} {shlex.quote(str(HERE / 'peers.py'))}").replace("PYTHON", python)
    return command.replace("{folder}", str(path.parent)).replace("{}", str(path))


def made(folder: Path, name: str) -> Path:
    # In a process of its own: a child's peak memory starts from its parent's.
    if not (folder / name).exists():
        subprocess.run([sys.executable, HERE / "inputs.py", folder, name], check=True)
    return folder / name


def timed(command: str) -> tuple[float, float]:
    """Seconds, and peak megabytes."""
    started = time.perf_counter()
    process = subprocess.Popen(command, shell=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = status
    if status:
        raise SystemExit(f"Failed: {command}")
    return time.perf_counter() - started, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def check_agreement(job: Job, ours: str, peers: dict[str, str]) -> None:
    for name, command in peers.items():
        mine, theirs = job.answer(ours, command)
        agrees = all(math.isclose(a, b, rel_tol=1e-3, abs_tol=1e-6) for a, b in zip(mine, theirs, strict=True))
        if not (mine and agrees):
            raise SystemExit(f"{job.name}: {name} disagrees with lsqfit.")


def run(job: Job, folder: Path, repeats: int) -> str:
    path = made(folder, job.input)
    ours = filled(job.ours, path)
    peers = {name: filled(each, path) for name, each in job.peers.items()}
    peers = {name: each for name, each in peers.items() if shutil.which(shlex.split(each)[0])}
    checker = multiprocessing.get_context("fork").Process(target=check_agreement, args=(job, ours, peers))
    checker.start()  # in a process of its own, as in `made`
    checker.join()
    if checker.exitcode:
        raise SystemExit(checker.exitcode)
    peers |= {name: filled(each, path) for name, each in job.yardsticks.items()}
    rounds = [[timed(each) for each in (ours, *peers.values())] for _ in range(repeats)]
    (seconds, memory), *others = (
        (min(t for t, _ in runs), max(m for _, m in runs)) for runs in zip(*rounds, strict=True)
    )
    against = [
        f"{name} {t:.2f} s, {m:,.0f} MB: **{t / seconds:.2f}x**" for name, (t, m) in zip(peers, others, strict=True)
    ]
    speed = f"{path.stat().st_size / 1e6 / seconds:,.0f} MB/s"
    return f"| {job.name} | {seconds:.3f} s | {memory:.0f} MB | {'; '.join(against) or speed} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", default=["headline"], help=f"of {', '.join(SUITES)}")
    parser.add_argument("--only", default="", help="run the jobs whose name holds this text")
    parser.add_argument("--repeats", type=int, default=5, help="the best of this many runs counts")
    parser.add_argument(
        "--folder", type=Path, default=Path(tempfile.gettempdir(), "lsqfit-benchmark"), help="for inputs"
    )
    arguments = parser.parse_args()
    arguments.folder.mkdir(exist_ok=True)
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    compileall.compile_dir(
        HERE.parent / "lsqfit", quiet=1
    )  # as pip does for the peers, but not for an editable install
    for name, command in SETUP.items():
        output(filled(command, made(arguments.folder, name)))
    for suite in arguments.suites:
        print(f"\n| {suite} | lsqfit | memory | peers, and their time over ours |\n|---|---|---|---|")
        for job in SUITES[suite]:
            if arguments.only in job.name:
                print(run(job, arguments.folder, arguments.repeats), flush=True)


if __name__ == "__main__":
    main()
