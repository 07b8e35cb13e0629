"""Which of the tables in a file, or in the sheets of a workbook, a command means."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from lsqfit.data.text.finding.found import FoundTable
from lsqfit.data.text.structure.names import asked_names, count_among, loose
from lsqfit.errors import DataError, UsageError, counted, listing, quoted
from lsqfit.options import Reading

_MOST_LISTED = 12


class Entry(NamedTuple):
    table: FoundTable
    sheet: str | None
    number: int  # for --table. Minor tables count only in a file that has no others
    is_minor: bool


class Choice:
    """It is shown the tables in order, and keeps only the few that may still be meant."""

    def __init__(self, name: str, reading: Reading) -> None:
        self._name, self._reading, self._asked = name, reading, asked_names(reading)
        self.best: list[Entry] = []  # more than one is a tie
        self._listed: list[Entry] = []
        self._counts = {False: 0, True: 0}  # of the other tables, and of the minor ones

    @property
    def has_seen_any(self) -> bool:
        return any(self._counts.values())

    def see(self, table: FoundTable, sheet: str | None) -> None:
        entry = self._entry(table, sheet)
        self._counts[entry.is_minor] += 1
        if not entry.is_minor and len(self._listed) < _MOST_LISTED:
            self._listed.append(entry)
        is_full = len(self.best) >= _MOST_LISTED and self.best[-1].sheet == sheet
        best = self._best_of([*self.best, entry])
        self.best = self.best if is_full and len(best) > len(self.best) else best

    def is_enough(self, table: FoundTable) -> bool:
        """Whether a long table has all that the command asks for, so that the search need not wait for its end."""
        entry, asked = self._entry(table, None), self._reading.table
        if isinstance(asked, int):
            return not entry.is_minor and entry.number == asked
        is_data = not entry.is_minor and (len(table.layout.survey.numeric) > 1 or not table.layout.survey.is_labelled)
        # A text that is no name is an expression, and some word in it must be one.
        are_there = (count_among(table.layout.titles, [text, *re.findall(r"\w+", text)]) for text in self._asked)
        has_all = self._count_found(table) == len(self._wanted(table)) and (
            all(are_there) or not self._reading.mentioned
        )
        return has_all and (is_data or bool(self._reading.wanted or self._asked))

    def chosen(self) -> list[Entry]:
        """One table, or for --table all the first in each sheet that has any."""
        asked, count = self._reading.table, self._counts[False] or self._counts[True]
        if isinstance(asked, int) and (not self.best or self.best[0].is_minor == bool(self._counts[False])):
            raise UsageError(f"--table {asked}: {self._name} has {counted(count, 'table')}.{_list(self._listed)}")
        first = self.best[0]
        if self._count_found(first.table) < len(self._wanted(first.table)) and len(self._listed) > 1 and not asked:
            wanted = listing(list(map(quoted, self._reading.wanted)))
            raise UsageError(f"{self._name}: none of its tables has all of {wanted}.{_list(self._listed)}")
        rivals = [each for each in self.best[1:] if asked != "all" or not self.goes_with(first.table, each.table)]
        if rivals:
            can_join = all(self.goes_with(first.table, each.table) for each in self.best)
            join = ", or read them as one with --table all" if can_join else ""
            raise DataError(
                f"{self._name} has several tables that could be meant. "
                f"Choose one, as in --table {first.number}{join}.{_list(self.best)}"
            )
        return list({each.sheet: each for each in reversed(self.best)}.values())[::-1]

    def goes_with(self, first: FoundTable, other: FoundTable) -> bool:
        """Whether --table all reads the other table too."""
        if other.family is first.family:
            return True
        if not other.layout.header.titles:
            return not first.layout.header.titles and first.layout.survey.numeric == other.layout.survey.numeric
        ours, theirs = first.layout.names, other.layout.names
        named = [name for name in ours if count_among([name], self._asked)]
        return set(ours) == set(theirs) or (len(named) > 1 and set(named) <= set(theirs))

    def _entry(self, table: FoundTable, sheet: str | None) -> Entry:
        """A minor table is a list of settings, or one line, unless the command names its columns."""
        survey, titles = table.layout.survey, list(filter(None, table.layout.header.titles))
        is_list = survey.is_labelled and (len(survey.numeric) == 1 or len(set(titles)) < len(titles))
        is_lone = table.rows < 2 and (survey.is_labelled or not titles)
        is_minor = (table.is_settings or is_list or is_lone) and not self._has_names(table)
        return Entry(table, sheet, self._counts[is_minor] + 1, is_minor)

    def _best_of(self, entries: Sequence[Entry]) -> list[Entry]:
        if isinstance(self._reading.table, int):
            return sorted((each for each in entries if each.number == self._reading.table), key=lambda e: e.is_minor)[
                :1
            ]
        merits = [self._merit(each) for each in entries]
        tied = [each for each, merit in zip(entries, merits, strict=True) if merit == max(merits)]
        if self._reading.table is None and not self._has_names(tied[0].table):  # the first sheet with a table is meant
            tied = [each for each in tied if each.sheet == tied[0].sheet]
        longest = max(tied, key=lambda each: each.table.rows)
        return [each for each in tied if each is longest or not self._gives_way(each, longest)]

    def _merit(self, entry: Entry) -> tuple[int, ...]:
        table = entry.table
        numeric = table.layout.survey.numeric
        mentioned = count_among(table.layout.titles, self._reading.mentioned)
        numbers = [int(text) - 1 for text in self._wanted(table) if text.isdecimal() and len(text) < 9]
        of_use = sum(place in numeric for place in numbers) if self._reading.wanted else min(2, len(numeric))
        return self._count_found(table), mentioned, not entry.is_minor, of_use

    def _gives_way(self, entry: Entry, longest: Entry) -> bool:
        """Whether a table is only the preamble or the summary of a much longer one."""
        table, other = entry.table, longest.table
        if table.family is other.family or self._is_named(table):
            return False
        if entry.is_minor or table.rows < 2:
            return table.rows < other.rows or entry.is_minor
        is_labelled, has_header = table.layout.survey.is_labelled, bool(table.layout.header.titles)
        is_above = table.first_line < other.first_line and not other.layout.survey.is_labelled
        is_slight = (is_labelled and (is_above or not has_header)) or (table.rows < 3 and not has_header)
        return (is_labelled or not has_header) and table.rows * (2 if is_slight else 10) <= other.rows

    def _wanted(self, table: FoundTable) -> list[str]:
        """A list such as a,b is split, unless it is the name of a column."""
        titles = set(map(loose, table.layout.titles))
        texts = (
            part for text in self._reading.wanted for part in ([text] if loose(text) in titles else text.split(","))
        )
        return [text for text in dict.fromkeys(map(loose, texts)) if text != "row"]

    def _count_found(self, table: FoundTable) -> int:
        header = table.layout.header
        names = {
            loose(name) for row in (table.layout.names, header.titles, *header.others, header.units) for name in row
        }
        names |= {loose(header.marked), *(f"{c}{place + 1}" for place in range(table.layout.width) for c in ("", "c"))}
        return len(names.intersection(self._wanted(table)))

    def _has_names(self, table: FoundTable) -> bool:
        return self._is_named(table) or count_among(table.layout.titles, self._reading.mentioned) > 0

    def _is_named(self, table: FoundTable) -> bool:
        return count_among(table.layout.titles, self._asked) > 0


def _list(entries: Sequence[Entry]) -> str:
    return "".join(f"\n  {entry.number}: {_described(entry)}" for entry in entries)


def _described(entry: Entry) -> str:
    table = entry.table
    place = "lines" if entry.sheet is None else f"sheet {quoted(entry.sheet)}, rows"
    title = f" under {quoted(table.title.text.strip())}" if table.title else ""
    columns = listing([name if name.isidentifier() else quoted(name) for name in table.layout.names], most=8)
    return f"{place} {table.first_line} to {table.last_line if table.is_closed else 'the end'}{title}, with {columns}"
