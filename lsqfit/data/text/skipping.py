"""Pass quickly over long runs of rows, or of remarks. This only saves time: any line in doubt stops it."""

import re
from functools import cached_property

from lsqfit.data.text.chunks import QUOTE, Chunk, count
from lsqfit.data.text.found import FoundTable
from lsqfit.data.text.lines import Line, lines_from
from lsqfit.data.text.records import SPACES

_TAIL = 1 << 9  # bytes at the end of a chunk that are looked at line by line, even if the chunk has been parsed
_STRETCH = 1 << 15  # bytes that are searched for the words of summaries at a time
_BLANK_LINES = re.compile(rb"[ \t\r]*+\n[ \t\r\n]*+")
_RECENT = 1 << 10  # bytes at the end of a run that a total below it may add up


def end_of_blank_lines(data: bytes, start: int) -> int:
    blank = _BLANK_LINES.match(data, start)
    return data.rindex(b"\n", start, blank.end()) + 1 if blank else start


def end_of_remarks(data: bytes, start: int, comment: str, keep: int, *, with_prose: bool) -> int:
    """Up to the last `keep` lines of a run of comments, empty rows and perhaps lines without digits."""
    remark = rf"{comment}[^\n]*+|[,; \t\r]*+" + r"|[^\d\n]*+" * with_prose
    run = re.compile(rf"(?:(?:{remark})\n)*+".encode()).match(data, start)
    return (
        start + len(data[start : run.end()].rsplit(b"\n", keep + 1)[0]) + 1
        if run and data.count(b"\n", start, run.end()) > keep
        else start
    )


def _line_start(data: bytes, position: int, least: int) -> int:
    return max(least, data.rfind(b"\n", least, max(least, position)) + 1)


class RowSkipper:
    def __init__(self, table: FoundTable) -> None:
        self._table = table
        self._data = b""
        self._next_at: dict[object, int] = {}  # where in `_data` each thing that stops a run comes next

    def run(self, chunk: Chunk, start: int, number: int, *, is_parsed: bool) -> tuple[int, list[Line]]:
        """Where the plain rows end that start at line `number`, and the last few of them."""
        data = chunk.data
        if data is not self._data:
            self._data, self._next_at = data, {}
        end = self._parsed_run(start) if is_parsed else start
        if end == start:
            run = self._row_pattern.match(data, start, _line_start(data, self._next_summary_word(start), start))
            end = run.end() if run else start
        recent = _line_start(data, end - (_RECENT if self._table.layout.survey.worded else 1), start)
        if 2 * recent > start + len(data):  # count the lines on whichever side is shorter
            number = chunk.first_line + chunk.lines - data.count(b"\n", recent)
        else:
            number += data.count(b"\n", start, recent)
        return end, list(lines_from(data[recent:end], 0, number))

    def _parsed_run(self, start: int) -> int:
        """Rows that have been parsed can hide only comments, and totals in a column that was not asked for."""
        data = self._data
        marks = [b"\n#", b"\n%", b"\n//", b"\n@", *([b"otal", b"OTAL"] * ("total" in self._table.totals.words()))]
        end = _line_start(data, min(len(data) - _TAIL, *(self._next(mark, start) + 1 for mark in marks)), start)
        is_quoted = data.find(b'"', start, end) >= 0 and count(memoryview(data)[start:end], QUOTE) % 2
        while end > start:  # back to the end of a row
            earlier = _line_start(data, end - 1, start)
            if not is_quoted and data[earlier:end].strip():
                break
            is_quoted ^= data.count(b'"', earlier, end) % 2
            end = earlier
        return end

    def _next(self, mark: bytes, start: int) -> int:
        """Where the mark is, counting the line end before `start`."""
        if self._next_at.get(mark, -2) < start - 1:
            # A search for one byte is many times as fast as one for several, and mostly ends the matter.
            may_be_there = all(self._data.find(byte, start) >= 0 for byte in mark)
            found = self._data.find(mark, max(0, start - 1)) if may_be_there else -1
            self._next_at[mark] = found if found >= 0 else len(self._data)
        return self._next_at[mark]

    def _next_summary_word(self, start: int) -> int:
        words = self._table.totals.words()
        if not words:
            return len(self._data)
        if self._next_at.get("summary", -1) < start:
            # Lowering bytes leaves all but ASCII as it is. It goes by stretches, since a word may come soon.
            stretch = self._data[start : start + _STRETCH].lower()
            spellings = "|".join(each for word in words for each in _patterns(word))
            found = re.search(rf"(?:{spellings})(?:imum|[se])?(?![a-z])".encode(), stretch)
            self._next_at["summary"] = start + (found.start() if found else len(stretch))
        return self._next_at["summary"]

    @cached_property
    def _row_pattern(self) -> re.Pattern[bytes]:
        """Any number of lines that have a value where the first row has its first one, and no open quote."""
        table = self._table.layout.survey
        is_spaced, first = table.dialect.delimiter == SPACES, table.numeric[0]
        if not table.dialect.delimiter.isascii():
            return re.compile(b"")
        marks = r" \t" if is_spaced else re.escape(table.dialect.delimiter)
        separator, padding = (r"[ \t]++", "") if is_spaced else (f"[{marks}]", " *+")
        cell = rf'(?:"[^"\n]*+"|[^"\n{marks}]*+)'
        example = re.escape("".join(table.cells(table.rows[0])[first : first + 1]) or "0")
        like_example = re.sub(r"\d+", r"\\d++", re.sub("[A-Za-z]+", "[A-Za-z]++", example))
        decimal = "[.]" if marks == "," else "[.,]"
        number = rf"[-+]?+\d*+{decimal}?\d++(?:[eE][-+]?\d++)?+"
        value = rf'{padding}"?+(?:{number}|{like_example}|NA)"?+{padding}(?=[{marks}\r\n])'
        # A row without its label may be a total, and a label that is a number may start another table.
        label = rf'(?= *+"?+[^"\s{marks}{"0-9" * self._table.is_settings}])' if table.worded[:1] == [0] else ""
        indent = r"[ \t]*+" if is_spaced else ""
        rest = r'[^"\n]*+(?:"[^"\n]*+"[^"\n]*+)*+\n'
        not_comment = f"(?!{table.dialect.comment})" if first else ""
        return re.compile(f"(?:{not_comment}{indent}{label}(?:{cell}{separator}){{{first}}}{value}{rest})*+".encode())


def _patterns(word: str) -> list[str]:
    """Each starts with the word itself, which is much faster to search for than what must stand before it."""
    if not word.isascii():
        return [word, word.title(), word.upper()]
    return [word if word in ("total", "summe") else f"{word}(?<![a-z]{word})"]
