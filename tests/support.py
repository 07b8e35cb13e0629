"""Small tools for the tests, and an oracle in fractions that shares no code with the product."""

import os
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
SAMPLES = ROOT / "sample_data"
ENVIRONMENT = {**os.environ, "PYTHONPATH": str(ROOT), "COLUMNS": "80", "PYTHONUTF8": "1"}
COMMAND = [sys.executable, "-m", "lsqfit"]


def close(expected, *, digits):
    return pytest.approx(expected, rel=10.0**-digits, abs=0)


def estimates(fit):
    return [each.estimate for each in fit.coefficients]


def std_errors(fit):
    return [each.std_error for each in fit.coefficients]


def codes(result):
    return [each.code for each in result.warnings]


def saved(content, name="data.csv"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def table(name="data.csv", repeats=1, **columns):
    rows = "".join(",".join(map(str, row)) + "\n" for row in zip(*columns.values(), strict=True))
    return saved(",".join(columns) + "\n" + rows * repeats, name)


def in_process(*arguments, **settings):
    return subprocess.run([*COMMAND, *map(str, arguments)], env=ENVIRONMENT, capture_output=True, **settings)


def inverse(matrix):
    """Gauss–Jordan elimination."""
    size = len(matrix)
    rows = [[*map(Fraction, row), *(Fraction(i == j) for j in range(size))] for i, row in enumerate(matrix)]
    for column in range(size):
        pivot = next(i for i in range(column, size) if rows[i][column])
        rows[column], rows[pivot] = rows[pivot], rows[column]
        rows[column] = lead = [entry / rows[column][column] for entry in rows[column]]
        rows = [row if row is lead else [a - row[column] * b for a, b in zip(row, lead, strict=True)] for row in rows]
    return [row[size:] for row in rows]


def dot(one, other):
    return sum(a * b for a, b in zip(one, other, strict=True))


def oracle(columns, y, weights=None):
    """The coefficients, the SSE and the inverse of AᵀWA."""
    y = list(map(Fraction, y))
    columns = [list(map(Fraction, column)) for column in columns]
    weights = list(map(Fraction, weights or [1] * len(y)))
    weighted = [[w * entry for w, entry in zip(weights, column, strict=True)] for column in columns]
    inverted = inverse([[dot(one, other) for other in columns] for one in weighted])
    coefficients = [dot(row, [dot(column, y) for column in weighted]) for row in inverted]
    residuals = [value - dot(coefficients, row) for value, row in zip(y, zip(*columns, strict=True), strict=True)]
    return coefficients, dot(weights, [residual**2 for residual in residuals]), inverted


def powers(x, degree):
    return [[Fraction(value) ** order for value in x] for order in range(degree + 1)]


def decimals(values, places=3):
    return [f"{value:.{places}f}" for value in values]
