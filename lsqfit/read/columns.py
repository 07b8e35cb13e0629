"""From what users type, or leave out, to the columns that they mean."""

import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

from lsqfit.errors import UsageError, listing, quoted
from lsqfit.expressions.functions import COMPARISONS, DATE_PARTS
from lsqfit.expressions.parse import parse
from lsqfit.expressions.tree import Node, column, constant, fold, label, leaves
from lsqfit.expressions.write import write
from lsqfit.options import TIME_UNITS, split_list
from lsqfit.read import dates
from lsqfit.read.dataset import ROW_NUMBER, Table
from lsqfit.read.table import Column, loose_name
from lsqfit.results.base import Clock

X, Y = column("x"), column("y")
_EQUALITIES = ("==", "!=")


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
        self.table = table
        self.kinds = {each.name: each.kind for each in table.columns}

    def find(self, text: str) -> str | None:
        """By exact name, then ignoring case and spaces, then by number, then by another row of the header."""
        columns, loose = self.table.columns, loose_name(text)
        if text in self.kinds:
            return text
        for matches in (
            [each for each in columns if each.title and loose_name(each.title) == loose],
            [each for number, each in enumerate(columns, 1) if loose in (str(number), f"c{number}")],
            [each for each in columns if loose in map(loose_name, each.aliases)],
        ):
            if len(matches) > 1:
                numbers = listing([columns.index(each) + 1 for each in matches])
                raise UsageError(f"{self.table.name}: {quoted(text)} names columns {numbers}. Give one of the numbers.")
            if matches:
                return matches[0].name
        return None

    def name(self, text: str, option: str) -> str:
        if (found := self.find(text)) is None:
            raise self.unknown(text, option)
        return found

    def value(self, text: str, option: str, also: Collection[str] = ()) -> Choice:
        """A name wins over an expression. `x`, `y` and the names in `also` are left for the caller to fill in."""
        if (found := self.find(text)) is not None:
            return named(found)
        if text.strip().isdecimal():
            advice = f" For the number itself, write {text}.0." if option.startswith("--") else ""
            raise self.unknown(text, option, advice)
        try:
            node = parse(text, option)
        except UsageError:
            if not set(text) & set("()*/^+`"):
                raise self.unknown(text, option) from None
            raise
        if node.op == "column" and node.text not in also:
            return named(self.checked(node, option, allowed=()).text)
        return Choice(text.strip(), self.checked(node, option, ("x", "y", *also)))

    def listed(self, texts: Iterable[str]) -> list[str]:
        """Split comma lists, except where the comma is part of a name."""
        return [part for text in texts for part in ([text] if self.find(text) else split_list(text))]

    def checked(self, node: Node, option: str, allowed: Collection[str] = ("x", "y")) -> Node:
        for name in leaves("column", node):
            if name not in self.kinds and name not in allowed and name != ROW_NUMBER:
                advice = ' Text goes in quotes: site == "north".' if option == "--where" else ""
                raise self.unknown(name, option, advice)
        return node

    def usable(self, taken: Collection[str]) -> list[str]:
        return [name for name, kind in self.kinds.items() if kind in ("number", "date") and name not in taken]

    def unknown(self, name: str, option: str, advice: str = "") -> UsageError:
        advice = self.table.header_advice or advice
        return UsageError(f"{option}: {self.table.name} has no column {quoted(name)}. {self.inventory()}{advice}")

    def inventory(self) -> str:
        return f"The columns are {listing([_described(each) for each in self.table.columns], most=60)}."


def time_on(text: str, clock: Clock, option: str) -> tuple[float, str]:
    """A date from the command line as a number on the clock, and as an exact fraction."""
    styles = dates.date_styles([text], None) if dates.is_date(text) else []
    if len(styles) != 1 or not (found := dates.instants([text], styles[0]))[1].all():
        raise UsageError(f"{option}: write {quoted(text)} as an ISO date, such as 2024-01-31 or 2024-01-31T14:30.")
    if styles[0].zoned and not clock.zoned:
        raise UsageError(f"{option}: {quoted(text)} has a time zone, and the data has none. Leave it off.")
    cells = dates.elapsed(found[0], 1, found[1], clock, exact=True)
    assert cells.literals is not None
    return float(cells.values[0]), cells.literals[0]


def refuse_year(text: str, clock: Clock, option: str) -> None:
    """On dates, a whole number such as 1996 may be a year, or a count on the clock."""
    if date := re.fullmatch(r"(1[5-9]\d\d|2[01]\d\d)(?:(0[1-9]|1[0-2])([0-3]\d))?", text):
        raise UsageError(
            f"{option}: {text} may be a date, or {clock.unit} {text} since {clock.origin}. "
            f"Write {date[1]}-{date[2] or '01'}-{date[3] or '01'} for the date, or {text}.0 for the {clock.unit}."
        )


def as_typed(name: str) -> str:
    """A column's name as it would be given on a command line."""
    return name if name.isidentifier() else quoted(name)


def _described(each: Column) -> str:
    name = as_typed(each.name)
    return f"{name} ({each.kind})" if each.kind in ("text", "empty", "other") else name


def default_columns(
    chooser: Chooser, *, needs_x: bool, needs_y: bool, taken: Collection[str], weights: Collection[str]
) -> tuple[str | None, str | None]:
    """x and y, as far as they are needed.

    `taken` columns have another role. The `weights` column has one too, but is still x or y if it is called that.
    """
    columns = chooser.table.columns
    free = chooser.usable(taken)
    called_x, called_y = _called_x_and_y(chooser)
    x = called_x if needs_x and called_x in free else None
    y = called_y if needs_y and called_y in free else None
    rest = [name for name in free if name not in (x, y, *weights)]
    if needs_x and x is None:
        dates = [name for name in rest if chooser.kinds[name] == "date"]
        indexes = [each.name for each in columns if each.is_index and each.name not in (y, *taken)]
        if len(axes := {*dates, *indexes}) == 1:
            x = axes.pop()
        elif sum(each.kind != "margin" and bool(each.title or each.kind != "empty") for each in columns) == 1:
            x = ROW_NUMBER
    rest = [each.name for each in columns if each.name in rest and each.name != x and not each.is_index]
    lacks_x, lacks_y = needs_x and x is None, needs_y and y is None
    if (lacks_x or lacks_y) and len(rest) != lacks_x + lacks_y:
        if x and x != called_x:  # the example shows which x would be taken
            lacks_x, rest = True, [x, *rest]
        raise _undecided(chooser, lacks_x, lacks_y, rest, [name for name in free if name in weights])
    return rest[0] if lacks_x else x, rest[-1] if lacks_y else y


def _called_x_and_y(chooser: Chooser) -> tuple[str | None, str | None]:
    found = [chooser.find(name) for name in "xy"]
    is_title = [name is not None and loose_name(name) in ("x", "y") for name in found]
    # Another row of the header counts only if it has both.
    x, y = (name if titled or all(found) else None for name, titled in zip(found, is_title, strict=True))
    return x, y


def _undecided(chooser: Chooser, lacks_x: bool, lacks_y: bool, rest: list[str], weights: list[str]) -> UsageError:
    options = [option for option, lacks in (("-x", lacks_x), ("-y", lacks_y)) if lacks]
    if len(rest) >= len(options):
        choices = [rest]
    elif lacks_x and len(rest) == lacks_y:
        choices = [[name, *rest] for name in (*weights, ROW_NUMBER)]
    else:
        choices = [["NAME"] * 2]
    examples = [
        " ".join(f"{option} {as_typed(name)}" for option, name in zip(options, names, strict=False))
        for names in choices
    ]
    return UsageError(
        f"{chooser.table.name}: say which columns to fit, as in {' or '.join(examples)}. {chooser.inventory()}"
    )


def with_typed_comparisons(root: Node, chooser: Chooser, clock: Clock | None, option: str) -> Node:
    """Mark the columns that are compared as text, and put quoted dates and the parts of dates on the clock."""

    def typed(node: Node, args: list[Node]) -> Node:
        if node.op in COMPARISONS:
            args = _typed_sides(node.op, args, chooser, clock, option)
        elif node.op in DATE_PARTS:
            _check_has_part(node.op, args[0], chooser, option)
            assert clock is not None
            args[1:] = constant(clock.nanoseconds // 1000), constant(TIME_UNITS[clock.unit])
        return Node(node.op, tuple(args), node.text)

    return fold(root, typed)


def _check_has_part(part: str, date: Node, chooser: Chooser, option: str) -> None:
    names = [name for name in leaves("column", date) if chooser.kinds.get(name) == "date"]
    if len(names) != 1:
        raise UsageError(
            f"{option}: {part}() takes one column of dates, and {quoted(write(date))} is not one. If it holds a "
            "spreadsheet's day numbers, format them as dates there, and save the file again."
        )
    conventions, lead = chooser.table.conventions, f"{option}: {quoted(names[0])}"
    is_zoned = chooser.table.clock(names[0], "day").zoned
    if any(part in cycle.unknown_parts for _, cycle in conventions.cycles(names[:1])):
        raise UsageError(f"{lead} does not tell the {part}. Write its dates in full, with their year.")
    if date.op == "column" and is_zoned and not conventions.is_utc(date.text):
        raise UsageError(
            f"{lead} has a time zone, so its {part} may be the local one or UTC's. For the local one, take the zone "
            f"off the dates. For UTC's, write {part}({write(date)} + 0)."
        )


def is_long_whole(node: Node) -> bool:
    """Whether the node is a whole number past 2^53, which float64 cannot tell from its neighbours."""
    return node.op == "number" and node.text.isdecimal() and int(node.text) >= 2**53


def _typed_sides(sign: str, sides: list[Node], chooser: Chooser, clock: Clock | None, option: str) -> list[Node]:
    kinds = [chooser.kinds.get(side.text) if side.op == "column" else None for side in sides]
    if "date" in kinds and clock:
        return [_on_clock(side, clock, option) for side in sides]
    if sign in _EQUALITIES and any(kinds):  # such numbers are identifiers, and their digits can be matched
        sides = [Node("text", text=side.text) if is_long_whole(side) else side for side in sides]
    texts = [side.text for side in sides if side.op == "text"]
    if not texts and kinds != ["text", "text"]:
        return sides
    if not all(kind or side.op == "text" for kind, side in zip(kinds, sides, strict=True)):
        raise UsageError(f"{option} can compare quoted text only with a column.")
    if sign not in _EQUALITIES and "number" in kinds:
        name = quoted(sides[kinds.index("number")].text)
        raise UsageError(
            f"{option}: {name} holds plain numbers, and {quoted(texts[0])} is text. Compare with a number."
        )
    return [label(side.text) if side.op == "column" else side for side in sides]


def _on_clock(side: Node, clock: Clock, option: str) -> Node:
    if side.op == "text":
        return constant(time_on(side.text, clock, option)[0])
    if not leaves("column", side) + leaves("parameter", side):
        text = write(side).replace(" ", "")
        refuse_year(text, clock, option)
        if re.fullmatch(r"\d+([-/.]\d+){2}|\d{4}[-/]\d\d?|\d\d?/\d{4}", text):
            raise UsageError(
                f"{option}: {text} looks like a date, but reads as arithmetic. Write a date in full, as 2024-01-31, "
                f"or a plain number of {clock.unit}s since {clock.origin}."
            )
    return side
