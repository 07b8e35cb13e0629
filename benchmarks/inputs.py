"""Seeded synthetic inputs: `python inputs.py FOLDER KIND-ROWS.EXT` writes one."""

import gzip
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl

PART = 2_000_000  # rows made at a time
Maker = Callable[[np.random.Generator, int, int], pl.DataFrame]


def curve(rng: np.random.Generator, rows: int, first: int) -> pl.DataFrame:
    x = rng.uniform(0.1, 10, rows)
    return pl.DataFrame({"x": x.round(6), "y": (8 + x + 0.1 * x**2 + rng.normal(0, 1, rows)).round(6)})


def predictors(count: int) -> Maker:
    def make(rng: np.random.Generator, rows: int, first: int) -> pl.DataFrame:
        x = rng.normal(size=(rows, count)).round(6)
        y = (x @ np.linspace(1, 2, count) + rng.normal(size=rows)).round(6)
        return pl.DataFrame({f"x{number}": column for number, column in enumerate(x.T, 1)} | {"y": y})

    return make


def outcomes(count: int) -> Maker:
    def make(rng: np.random.Generator, rows: int, first: int) -> pl.DataFrame:
        x = rng.normal(size=(rows, count)).round(6)
        y = rng.random(rows) < 1 / (1 + np.exp(0.5 - x @ np.linspace(0.8, -0.6, count)))
        return pl.DataFrame({f"x{number}": column for number, column in enumerate(x.T, 1)} | {"y": y.astype(int)})

    return make


def decay(rng: np.random.Generator, rows: int, first: int) -> pl.DataFrame:
    x = rng.uniform(0, 100, rows)
    return pl.DataFrame({"x": x.round(5), "y": (1000 * np.exp(-x / 25) + 40 + rng.normal(0, 10, rows)).round(4)})


def series(rng: np.random.Generator, rows: int, first: int) -> pl.DataFrame:
    x = rng.normal(size=rows).round(6)
    return pl.DataFrame(
        {f"y{slope}": (slope * x + rng.normal(size=rows)).round(6) for slope in range(1, 21)} | {"x": x}
    )


def doses(rng: np.random.Generator, rows: int, first: int) -> pl.DataFrame:
    """Compounds with ten doses each, in duplicate."""
    row = np.arange(first, first + rows)
    dose = np.geomspace(0.01, 100, 10)[row % 10]
    ec50, hill = (np.repeat(rng.uniform(*ends, rows // 20), 20) for ends in ((0.3, 3), (0.8, 1.8)))
    y = 100 / (1 + (dose / ec50) ** hill) + rng.normal(0, 3, rows)
    return pl.DataFrame({"x": dose.round(5), "y": y.round(3), "g": row // 20})


def uncertain_x(rng: np.random.Generator, rows: int, first: int) -> pl.DataFrame:
    x, (x_sd, y_sd) = rng.uniform(0, 10, rows), rng.uniform(0.1, 0.5, (2, rows)).round(3)
    measured = {"x": x + rng.normal(0, x_sd), "y": 2 + 3 * x + rng.normal(0, y_sd)}
    return pl.DataFrame({name: values.round(5) for name, values in measured.items()} | {"sx": x_sd, "sy": y_sd})


def lines(groups: int, *, is_uneven: bool = False, fans_out: bool = False) -> Maker:
    """Each group has its own slope, and its rows lie anywhere in the file."""

    def make(rng: np.random.Generator, rows: int, first: int) -> pl.DataFrame:
        x, group = rng.uniform(0.1, 10, rows), rng.permutation(np.arange(rows) % groups)
        if is_uneven:  # the largest has about fifty times the rows of the smallest
            shares = np.geomspace(1, 50, groups)
            group[10 * groups :] = rng.choice(groups, rows - 10 * groups, p=shares / shares.sum())
        y = 8 + (1 + group / groups) * x + rng.normal(0, 1, rows) * (x if fans_out else 1)
        return pl.DataFrame({"x": x.round(6), "y": y.round(6), "g": group})

    return make


def changed(change: Callable[[pl.DataFrame, np.random.Generator, np.ndarray], pl.DataFrame]) -> Maker:
    return lambda rng, rows, first: change(curve(rng, rows, first), rng, np.arange(first, first + rows))


def stamps(frame: pl.DataFrame, row: np.ndarray, pattern: str) -> pl.DataFrame:
    moments = pl.Series(np.datetime64("2020-01-13", "ms") + row * np.timedelta64(60, "s"))
    return frame.with_columns(x=moments.dt.strftime(pattern))


def as_text(frame: pl.DataFrame, write: Callable[[float], str]) -> pl.DataFrame:
    return frame.with_columns(y=pl.Series([write(value) for value in frame["y"]]))


MAKERS: dict[str, Maker] = {
    "curve": curve,
    "semicolons": curve,
    "tabs": curve,
    "crlf": curve,
    "utf16": curve,
    "x20": predictors(20),
    "x200": predictors(200),
    "outcomes1": outcomes(1),
    "outcomes10": outcomes(10),
    "decay": decay,
    "square": lambda rng, rows, _: pl.DataFrame(rng.normal(size=(rows, rows)).round(6)),
    "system": lambda rng, rows, _: pl.DataFrame(rng.normal(size=(rows, rows + 1)).round(6)),
    "long": changed(lambda frame, rng, row: frame * (1 + 1e-9 * np.pi)),
    "sorted": changed(lambda frame, rng, row: frame.with_columns(x=1.79e9 + row / 8)),
    "weighted": changed(lambda frame, rng, row: frame.with_columns(w=rng.uniform(0.5, 2, len(row)).round(3))),
    **{f"lines{groups}": lines(groups) for groups in (100, 1000, 10_000, 100_000)},
    "uneven10000": lines(10_000, is_uneven=True),
    "fanning10000": lines(10_000, fans_out=True),
    "levels400": changed(
        lambda frame, rng, row: frame.with_columns(site=np.char.mod("s%03d", rng.integers(0, 400, len(row))))
    ),
    "levels": changed(
        lambda frame, rng, row: frame.with_columns(site=np.char.mod("s%02d", rng.integers(0, 50, len(row))))
    ),
    "series": series,
    "doses": doses,
    "uncertain": uncertain_x,
    "words": changed(lambda frame, rng, row: frame.with_columns(site=rng.choice(["north", "south", "oak"], len(row)))),
    "quoted": changed(lambda frame, rng, row: frame.with_columns(note=rng.choice(["a, b", 'say "hi"'], len(row)))),
    "multiline": changed(lambda frame, rng, row: frame.with_columns(note=rng.choice(["one\ntwo", "ok"], len(row)))),
    "missing": changed(
        lambda frame, rng, row: frame.with_columns(frame["y"].scatter(np.flatnonzero(row % 97 == 5), None))
    ),
    "iso": changed(lambda frame, rng, row: stamps(frame, row, "%Y-%m-%dT%H:%M:%S")),
    "dayfirst": changed(lambda frame, rng, row: stamps(frame, row, "%d/%m/%Y %H:%M")),
    "currency": changed(lambda frame, rng, row: as_text(frame, lambda value: f"${1000 * value:,.2f}")),
    "fortran": changed(lambda frame, rng, row: as_text(frame, lambda value: f"{value:.6E}".replace("E", "D"))),
    "aligned": curve,
}


def text_of(kind: str, frame: pl.DataFrame, *, is_first: bool) -> bytes:
    if kind == "aligned":
        frame = frame.select(pl.all().cast(pl.String).str.pad_start(12))
    text = frame.write_csv(
        include_header=is_first and kind not in ("square", "system"),
        separator={"semicolons": ";", "tabs": "\t", "aligned": " "}.get(kind, ","),
        line_terminator="\r\n" if kind == "crlf" else "\n",
        null_value="NA",
        quote_style="never" if kind == "aligned" else None,
    )
    if kind == "utf16":
        return text.encode("utf-16" if is_first else "utf-16-le")
    return (text.replace(".", ",") if kind == "semicolons" else text).encode()


def write(path: Path) -> None:
    kind, rows = path.name.split(".")[0].split("-")
    rng = np.random.default_rng(0)
    parts = (MAKERS[kind](rng, min(PART, int(rows) - first), first) for first in range(0, int(rows), PART))
    if write_whole := {".parquet": pl.DataFrame.write_parquet, ".jsonl": pl.DataFrame.write_ndjson}.get(path.suffix):
        write_whole(pl.concat(parts), path)
        return
    with gzip.open(path, "wb", 6) if path.suffix == ".gz" else path.open("wb") as stream:
        for number, frame in enumerate(parts):
            stream.write(text_of(kind, frame, is_first=number == 0))


if __name__ == "__main__":
    write(Path(sys.argv[1], sys.argv[2]))
