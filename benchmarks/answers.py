"""How a job's answer is read from lsqfit and from a peer. A reader runs both commands, and returns their numbers."""

import csv
import json
import subprocess
from collections.abc import Callable
from typing import Any

Answers = tuple[list[float], list[float]]
Reader = Callable[[str, str], Answers]
FIRST_ROWS = 10_000  # of a long listing


def output(command: str) -> str:
    return subprocess.run(command, shell=True, capture_output=True, text=True, check=True).stdout


def _numbers(command: str) -> list[float]:
    return list(map(float, output(command).split()))


def _rows(command: str) -> list[dict[str, str]]:
    return list(csv.DictReader(output(command).splitlines()))


def printed(ours: str, peer: str) -> Answers:
    return _numbers(ours), _numbers(peer)


def json_key(key: str) -> Reader:
    def read(ours: str, peer: str) -> Answers:
        found: Any = json.loads(output(f"{ours} --json"))[key]
        values = found if isinstance(found, list) else [found]
        return [each["estimate"] if isinstance(each, dict) else each for each in values], _numbers(peer)[: len(values)]

    return read


def sse(ours: str, peer: str) -> Answers:
    """For fits whose coefficients a script cannot get right. Only this run of the peer spends time on the SSE."""
    return _numbers(f"{ours} --get sse"), _numbers(f"{peer} sse")


def column(name: str) -> Reader:
    def read(ours: str, peer: str) -> Answers:
        mine, theirs = ([float(row[name]) for row in _rows(f"{each} | head -{FIRST_ROWS}")] for each in (ours, peer))
        return mine, theirs

    return read


def groups(*names: str) -> Reader:
    """These columns of every group, in whatever order the groups come."""

    def numbers(command: str) -> list[float]:
        return [float(row[name]) for row in sorted(_rows(command), key=lambda row: row["g"]) for name in names]

    return lambda ours, peer: (numbers(ours), numbers(peer))
