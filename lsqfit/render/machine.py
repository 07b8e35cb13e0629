"""JSON, CSV and bare numbers, for other programs."""

import csv
import io
import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from typing import Any

from lsqfit.errors import DataError, UsageError, listing, quoted
from lsqfit.results.base import Notice, Record, plain

# A spreadsheet runs a cell that starts like this, unless it is only a number or a dash. RE2 reads both too.
FORMULA_START = r"^[=+\-@\t\r]"
HARMLESS = r"^(?:-+|[-+][$€£]?[0-9.,]+(?:[eEdD][-+]?[0-9]+)? ?[%€]?)$"

_encode = json.JSONEncoder(allow_nan=False).encode


def as_json(value: Any) -> str:
    """One line for each entry of the outer object and of its lists; an indent would bypass json's fast encoder."""

    def spread(entry: Any) -> str:
        if isinstance(entry, list) and entry and isinstance(entry[0], dict | list):
            return "[\n    " + ",\n    ".join(map(_encode, entry)) + "\n  ]"
        return _encode(entry)

    return "{\n" + ",\n".join(f"  {_encode(key)}: {spread(entry)}" for key, entry in value.items()) + "\n}\n"


def json_pieces(blocks: Iterable[Record], warnings: Sequence[Notice]) -> Iterator[str]:
    """Blocks of predictions as one JSON object. `warnings` is read only after the last block."""
    separator, rest = "", {}
    for number, block in enumerate(blocks):
        (key, entries), *others = block.to_dict().items()
        yield "" if number else f'{{\n  "{key}": [\n    '
        yield separator * bool(entries) + ",\n    ".join(map(_encode, entries))
        separator, rest = ",\n    " if entries else separator, dict(others)
    yield "\n  ]," + as_json(rest | {"warnings": plain(warnings)})[1:]


def as_csv(result: Record) -> str:
    from lsqfit.render.columns import columns_of

    columns = columns_of(result)
    values = (column.tolist() if hasattr(column, "tolist") else column for column in columns.values())
    return csv_lines([list(columns), *zip(*values, strict=True)])


def csv_lines(rows: Iterable[Sequence[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([_cell(value) for value in row] for row in rows)
    return text.getvalue()


def _cell(value: Any) -> str:
    if isinstance(value, str):
        return f"'{value}" if re.match(FORMULA_START, value) and not re.fullmatch(HARMLESS, value) else value
    if isinstance(value, float):
        return repr(value) if math.isfinite(value) else ""
    return "" if value is None else f"{value:e}" if isinstance(value, Decimal) else str(value).lower()


def bare_values(result: Record, name: str) -> str:
    """What --get prints: a line for each group, prediction or entry of a list."""
    whole = result.to_dict()
    found = [value for record in whole.get("groups", [whole]) for value in _look_up(record, name)]
    if any(value is None for value in found) and len(found) == 1:
        raise DataError(f"--get {name}: the value is undefined for this data.")
    return "".join(
        f"{'nan' if value is None else json.dumps(value) if isinstance(value, bool) else value}\n" for value in found
    )


def _look_up(record: dict[str, Any], name: str) -> list[Any]:
    if "error" in record:
        return [None]
    known: dict[str, Any] = {}
    for key in ("inverse", "predictions"):
        entries = [each for each in record.get(key) or () if isinstance(each, dict)]
        for field in entries[0] if entries else ():
            known[field] = known[f"{key}.{field}"] = [each[field] for each in entries]
    for key in ("model", "best", "bounds"):
        known |= {field: value for field, value in record.get(key, {}).items() if key != "model" or field == "degree"}
    known |= record | ({"best": record["best"]["name"]} if "best" in record else {})
    if "null_space" in record:
        known |= {f"x{number}": value for number, value in enumerate(record["x"], 1)} | dict(
            zip(record["columns"], record["x"], strict=True)
        )
    if record.get("model", {}).get("degree") == 1:
        known["slope"] = record["coefficients"][-1]["estimate"]
    if (f"inverse.{name}" in known or f"predictions.{name}" in known) and any(
        each["name"] == name for each in record.get("coefficients", ())
    ):
        raise UsageError(f"--get {name} is also a coefficient. Write inverse.{name} or predictions.{name}.")
    known |= {each["name"]: each["estimate"] for each in (*record.get("coefficients", ()), *record.get("derived", ()))}
    values = {key: value if isinstance(value, list) else [value] for key, value in known.items()}
    values = {key: value for key, value in values.items() if value and not isinstance(value[0], dict | list)}
    if name not in values:
        raise UsageError(f"--get: there is no {quoted(name)}. There are {listing(list(values), most=60)}.")
    return values[name]
