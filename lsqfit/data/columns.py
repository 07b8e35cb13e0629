"""From what users type to the columns that they mean."""

import unicodedata
from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np

from lsqfit.data import dates
from lsqfit.data.dataset import ROW_NUMBER
from lsqfit.data.table import Column, Table
from lsqfit.errors import UsageError, listing, quoted
from lsqfit.expressions.parse import COMPARISONS, parse
from lsqfit.expressions.tree import Node, column, constant, fold, leaves
from lsqfit.options import split_list
from lsqfit.results.base import Clock

X, Y = column("x"), column("y")


class Choice(NamedTuple):
    """A column or an expression, and what to call it."""

    label: str
    node: Node

    @property
    def is_column(self) -> bool:
        return self.node.op == "column"


def named(name: str) -> Choice:
    return Choice(name, column(name))


class Chooser:
    def __init__(self, table: Table) -> None:
        self._table = table
        self.kinds = {each.name: each.kind for each in table.columns}

    def find(self, text: str) -> str | None:
        """By exact name, then ignoring case and spaces, then by number, then by another row of the header."""
        columns, loose = self._table.columns, _loose(text)
        if text in self.kinds:
            return text
        for matches in (
            [each for each in columns if each.title and _loose(each.title) == loose],
            [each for number, each in enumerate(columns, 1) if loose in (str(number), f"c{number}")],
            [each for each in columns if loose in map(_loose, each.aliases)],
        ):
            if len(matches) > 1:
                numbers = listing([columns.index(each) + 1 for each in matches])
                raise UsageError(
                    f"{self._table.name}: {quoted(text)} names columns {numbers}. Give one of the numbers."
                )
            if matches:
                return matches[0].name
        return None

    def name(self, text: str, option: str) -> str:
        if (found := self.find(text)) is None:
            raise self.unknown(text, option)
        return found

    def value(self, text: str, option: str) -> Choice:
        """A name wins over an expression. `x` and `y` are left in expressions for the caller to fill in."""
        if (found := self.find(text)) is not None:
            return named(found)
        if text.strip().isdecimal():
            raise self.unknown(text, option, f" For the number itself, write {text}.0." * (option.startswith("--")))
        try:
            node = parse(text, option)
        except UsageError:
            if not set(text) & set("()*/^+`"):
                raise self.unknown(text, option) from None
            raise
        if node.op == "column":
            return named(self.checked(node, option, allowed=()).text)
        return Choice(text.strip(), self.checked(node, option))

    def listed(self, texts: Iterable[str]) -> list[str]:
        """Split comma lists, except where the comma is part of a name."""
        return [part for text in texts for part in ([text] if self.find(text) else split_list(text))]

    def checked(self, node: Node, option: str, allowed: Collection[str] = ("x", "y")) -> Node:
        for name in leaves("column", node):
            if name not in self.kinds and name not in allowed and name != ROW_NUMBER:
                raise self.unknown(name, option, ' Text goes in quotes: site == "north".' * (option == "--where"))
        return node

    def usable(self, taken: Collection[str]) -> list[str]:
        return [name for name, kind in self.kinds.items() if kind in ("number", "date") and name not in taken]

    def defaults(
        self, x: Collection[str] | None, y: Node | None, taken: Collection[str]
    ) -> tuple[str | None, str | None]:
        """The default x if no inputs `x` are given, and the default y if `y` is None. Never a guess."""
        in_y = leaves("column", y)
        usable = self.usable({*taken, *(x or ())})
        by_name = self._called_x_and_y()
        new_y = by_name[1] if y is None and by_name[1] in usable else None
        new_x = by_name[0] if x is None and by_name[0] in usable and y is not column(by_name[0] or "") else None
        rest = [name for name in usable if name not in (new_x, new_y, *in_y)]
        lacks_x, lacks_y = x is None and new_x is None, y is None and new_y is None
        others = [name for name, kind in self.kinds.items() if kind == "text" and name not in taken]
        if lacks_x and len(rest) == lacks_y and len(in_y) <= 1 and not others:
            return ROW_NUMBER, rest[0] if lacks_y else new_y
        if (lacks_x or lacks_y) and len(rest) != lacks_x + lacks_y:
            raise self._undecided(lacks_x, lacks_y, rest)
        return rest[0] if lacks_x else new_x, rest[-1] if lacks_y else new_y

    def condition(self, node: Node, clock: Clock | None) -> Node:
        """Mark the columns that are compared as text, and turn quoted dates into numbers."""

        def typed(current: Node, args: list[Node]) -> Node:
            if current.op in COMPARISONS.values():
                kinds = [
                    "text" if side.op == "text" else self.kinds.get(side.text) if side.op == "column" else None
                    for side in args
                ]
                if "date" in kinds and clock:
                    args = [
                        constant(time_on(side.text, clock, "--where")[0]) if side.op == "text" else side
                        for side in args
                    ]
                elif kinds == ["text", "text"] or any(side.op == "text" for side in args):
                    if None in kinds:
                        raise UsageError("--where can compare quoted text only with a column.")
                    args = [Node("label", text=side.text) if side.op == "column" else side for side in args]
            return Node(current.op, tuple(args), current.text)

        return fold(node, typed)

    def unknown(self, name: str, option: str, advice: str = "") -> UsageError:
        return UsageError(f"{option}: {self._table.name} has no column {quoted(name)}. {self.inventory()}{advice}")

    def inventory(self) -> str:
        return f"The columns are {listing([_described(each) for each in self._table.columns], most=60)}."

    def _called_x_and_y(self) -> tuple[str | None, str | None]:
        found = [self.find(name) for name in "xy"]
        is_title = [name is not None and _loose(name) in ("x", "y") for name in found]
        # Another row of the header counts only if it has both.
        x, y = (name if titled or all(found) else None for name, titled in zip(found, is_title, strict=True))
        return x, y

    def _undecided(self, lacks_x: bool, lacks_y: bool, rest: list[str]) -> UsageError:
        options = ["-x"] * lacks_x + ["-y"] * lacks_y
        names = (
            rest
            if len(rest) >= len(options)
            else [ROW_NUMBER, *rest]
            if lacks_x and len(rest) == lacks_y
            else ["NAME"] * 2
        )
        example = " ".join(
            f"{option} {name if name.isidentifier() else quoted(name)}"
            for option, name in zip(options, names, strict=False)
        )
        return UsageError(f"{self._table.name}: say which columns to fit, as in {example}. {self.inventory()}")


def time_on(text: str, clock: Clock, option: str) -> tuple[float, str]:
    """A date from the command line as a number on the clock, and as an exact fraction."""
    styles = dates.date_styles([text], None) if dates.is_date(text) else []
    instant = dates.instants([text], styles[0])[0] if len(styles) == 1 else None
    if instant is None:
        raise UsageError(f"{option}: write {quoted(text)} as an ISO date, such as 2024-01-31 or 2024-01-31T14:30.")
    if styles[0].zoned and not clock.zoned:
        raise UsageError(f"{option}: {quoted(text)} has a time zone, and the data has none. Leave it off.")
    cells = dates.elapsed(np.array([instant], object), 1, np.array([True]), clock, exact=True)
    assert cells.literals is not None
    return float(cells.values[0]), cells.literals[0]


def _described(each: Column) -> str:
    name = each.name if each.name.isidentifier() else quoted(each.name)
    return f"{name} ({each.kind})" if each.kind in ("text", "empty") else name


def _loose(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
