"""Correct digits on NIST's Statistical Reference Datasets. FOLDER holds NIST's own .dat files, at any depth."""

import argparse
import json
import re
import statistics
import subprocess
import sys
import time
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
import statsmodels.api as sm
from scipy.optimize import curve_fit

DATA_LINE = 61


class Reference(NamedTuple):
    path: Path
    names: list[str]
    certified: np.ndarray
    starts: list[list[float]]  # none for a linear set
    formula: str
    y: str
    data: np.ndarray  # y, then the inputs


def read(path: Path) -> Reference:
    text = path.read_text()
    head = "\n".join(text.splitlines()[: DATA_LINE - 1])
    data = np.loadtxt(path, skiprows=DATA_LINE - 1).T
    if rows := re.findall(r"^\s*(b\d) *= *(\S+) +(\S+) +(\S+)", head, re.MULTILINE):
        model = re.search(r"^\s*(y|log\[y\]) *=(.*?)\+ *e\s*$", head, re.MULTILINE | re.DOTALL)
        assert model
        y, formula = (
            re.sub(r"\s", "", part).translate(str.maketrans("[]", "()")).replace("arctan", "atan")
            for part in model.groups()
        )
        *starts, certified = np.array([row[1:] for row in rows], float).T
        return Reference(
            path, [row[0] for row in rows], certified, [each.tolist() for each in starts], formula, y, data
        )
    rows = re.findall(r"^\s*(B\d+) +(\S+)", head, re.MULTILINE)
    return Reference(path, [name for name, _ in rows], np.array([value for _, value in rows], float), [], "", "y", data)


def digits(found: Any, reference: Reference) -> float:
    """Of the worst coefficient."""
    error = np.abs(np.asarray(found, float) / reference.certified - 1).max()
    return float(np.clip(-np.log10(error + 1e-15), 0, 15)) if np.isfinite(error) else 0.0


def ours(reference: Reference, *options: str, repeats: int = 1) -> tuple[dict[str, Any], float]:
    """The JSON result, and the seconds that the whole process took."""
    names = (
        ["y", "x"] if len(reference.data) == 2 else ["y", *(f"x{number}" for number in range(1, len(reference.data)))]
    )
    rows = "".join(f"{line}\n" for line in reference.path.read_text().splitlines()[DATA_LINE - 1 :] if line.strip())
    command = [sys.executable, "-m", "lsqfit", "fit", "-y", reference.y, "--json", *options]
    started = time.perf_counter()
    done = subprocess.run(
        command, input=" ".join(names) + "\n" + rows * repeats, capture_output=True, text=True, check=True
    )
    return json.loads(done.stdout), time.perf_counter() - started


def estimates(result: dict[str, Any]) -> list[float]:
    """In NIST's order. A formula lists its parameters as it first uses them."""
    found = result["coefficients"]
    ordered = found if result["model"]["intervals"] == "linear" else sorted(found, key=lambda each: each["name"])
    return [each["estimate"] for each in ordered]


def linear_digits(reference: Reference) -> dict[str, float]:
    (y, *xs), count, has_intercept = reference.data, len(reference.names), "B0" in reference.names
    is_polynomial = len(xs) == 1 and has_intercept
    design = (
        np.vander(xs[0], count, increasing=True)
        if is_polynomial
        else np.column_stack([np.ones(len(y))] * has_intercept + xs)
    )
    options = ["--degree", str(count - 1)] if is_polynomial else ["--all-x"] if has_intercept else ["--through-origin"]
    found = {
        "lsqfit": estimates(ours(reference, *options)[0]),
        "lsqfit, a million rows": estimates(ours(reference, *options, repeats=1_000_000 // len(y))[0]),
        "numpy": np.polynomial.Polynomial.fit(xs[0], y, count - 1).convert().coef
        if is_polynomial
        else np.linalg.lstsq(design, y)[0],
        "scipy": scipy.linalg.lstsq(design, y)[0],
        "statsmodels": sm.OLS(y, design).fit().params,
    }
    return {name: digits(values, reference) for name, values in found.items()}


def scipy_fit(reference: Reference, start: list[float] | None) -> tuple[Any, float]:
    """The parameters and SSE from curve_fit with its defaults."""
    y, *xs = reference.data
    names = {**vars(np), "x": xs[0], "x1": xs[0], "x2": xs[-1], "y": y}

    def curve(_: Any, *values: float) -> Any:  # NIST's formula, from a file that the caller chose
        return eval(reference.formula, names | dict(zip(reference.names, values, strict=True)))

    target = np.log(y) if "log" in reference.y else y
    try:
        found = curve_fit(curve, xs[0], target, start or np.ones(len(reference.names)))[0]
    except RuntimeError:
        return np.full(len(reference.names), np.nan), np.inf
    return found, float(((curve(None, *found) - target) ** 2).sum())


def report_nonlinear(references: list[Reference]) -> None:
    with_starts: dict[str, list[float]] = {"lsqfit": [], "curve_fit": []}
    reached, seconds = {"lsqfit": 0, "curve_fit": 0}, []
    for reference in references:
        for start in reference.starts:
            given = ",".join(f"{name}={value}" for name, value in zip(reference.names, start, strict=True))
            result = ours(reference, "--model", reference.formula, "--start", given)[0]
            with_starts["lsqfit"].append(digits(estimates(result), reference))
            with_starts["curve_fit"].append(digits(scipy_fit(reference, start)[0], reference))
        certified = re.search(r"Residual Sum of Squares: +(\S+)", reference.path.read_text())
        assert certified
        result, taken = ours(reference, "--model", reference.formula)
        seconds.append(taken)
        for name, sse in (("lsqfit", result["sse"]), ("curve_fit", scipy_fit(reference, None)[1])):
            reached[name] += sse <= float(certified[1]) * (1 + 1e-6) + 1e-20
    print("\n| non-linear | worst digits | mean digits | solved without starts |\n|---|---|---|---|")
    for name, found in with_starts.items():
        print(f"| {name} | {min(found):.1f} | {statistics.mean(found):.1f} | {reached[name]} of {len(references)} |")
    started = time.perf_counter()
    subprocess.run([sys.executable, "-c", "import scipy.optimize"], check=True)
    unit = time.perf_counter() - started
    print(f"\nWithout starts: median {statistics.median(seconds):.2f} s, slowest {max(seconds):.2f} s.")
    print(f"Importing scipy.optimize: {unit:.2f} s.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    references = [read(path) for path in sorted(parser.parse_args().folder.rglob("*.dat"))]
    if not references:
        parser.error("The folder holds no .dat file.")
    warnings.simplefilter("ignore")
    table = {each.path.stem: linear_digits(each) for each in references if not each.starts}
    if table:
        titles = list(next(iter(table.values())))
        print(f"| linear | {' | '.join(titles)} |\n|{'---|' * (1 + len(titles))}")
        for name, row in table.items():
            print(f"| {name} | {' | '.join(f'{value:.1f}' for value in row.values())} |")
    if nonlinear := [each for each in references if each.starts]:
        report_nonlinear(nonlinear)


if __name__ == "__main__":
    main()
