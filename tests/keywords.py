"""The types of the Python keywords, made from the table of options. `python -m tests.keywords` writes them anew."""

import inspect
import textwrap

from lsqfit.options import PLOTS, SETTINGS, Printing, Spec
from tests.support import ROOT

STUB = ROOT / "lsqfit" / "options" / "keywords.pyi"
_OPENING = '''"""The options as keywords, for editors and type checkers. `python -m tests.keywords` writes this file."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import IO, Any, Literal, TypeAlias, TypedDict

from lsqfit.options import Progress

Texts: TypeAlias = str | Sequence[str]

class Keywords(TypedDict, total=False):
    progress: Progress | None
'''
# Each class has what all its commands take, and its base lacks.
_CLASSES = [
    ("ReadKeywords", "Keywords", {"fit", "compare", "predict", "solve", "cond"}),
    ("TableKeywords", "ReadKeywords", {"fit", "compare", "predict"}),
    ("DataKeywords", "TableKeywords", {"fit", "compare"}),
    ("SystemKeywords", "ReadKeywords", {"solve", "cond"}),
    ("FitKeywords", "DataKeywords", {"fit"}),
    ("CompareKeywords", "DataKeywords", {"compare"}),
    ("PredictKeywords", "TableKeywords", {"predict"}),
    ("SolveKeywords", "SystemKeywords", {"solve"}),
    ("CondKeywords", "SystemKeywords", {"cond"}),
]
_OF_PLOTS = [name for name, row in Spec.rows.items() if row.section == PLOTS]


def _keywords(commands):
    """`by` is in the signature of `fit`, where it decides the type of the result."""
    for settings in SETTINGS:
        for name, row in settings.rows.items():
            if commands <= set(row.commands) and settings is not Printing and name != "by":
                checked = inspect.get_annotations(settings)[name].replace("tuple[str, ...]", "Texts")
                yield name, row.accepts or (f"Texts | {checked}" if checked.startswith("Mapping") else checked)


def stub():
    parts, held = [_OPENING], {"Keywords": {}}
    for name, base, commands in _CLASSES:
        held[name] = dict(_keywords(commands))
        lines = "".join(f"{key}: {kind}\n" for key, kind in held[name].items() if key not in held[base])
        parts.append(f"class {name}({base}, total=False):\n" + textwrap.indent(lines.replace("'", '"'), "    "))
    plots = [f"    {key}: {kind}\n" for key, kind in _keywords({"fit"}) if key in _OF_PLOTS]
    return "\n".join([*parts, "".join(["class PlotKeywords(TypedDict, total=False):\n", *plots])])


def write_stub():
    STUB.write_text(stub(), encoding="utf-8")


if __name__ == "__main__":
    write_stub()
