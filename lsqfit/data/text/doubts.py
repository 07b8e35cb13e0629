"""Warnings for lines that were skipped by rule, but that might have been meant as data."""

import re
from collections.abc import Iterator

from lsqfit.data.cells import is_number
from lsqfit.data.text.chunks import Chunk
from lsqfit.data.text.layout import Layout
from lsqfit.data.text.records import SPACES
from lsqfit.errors import quoted
from lsqfit.results.base import Notice


def doubts(chunk: Chunk, layout: Layout, source: str) -> Iterator[Notice]:
    header, delimiter = layout.header, layout.dialect.delimiter
    if header.is_doubtful and chunk.first_line == header.data_line:
        yield Notice(
            "header-rows",
            f"{source}, line {header.line + 1}: taken as the column names, under another row of words. "
            f"If that is right, --skip {header.line} says so; if it is data, correct it or use --missing.",
        )
    if 0 in layout.numeric or b"#" not in chunk.data:
        return
    # Where rows start with a label, one that starts with # looks like a comment.
    for match in re.finditer(rb"\n(#[^\s#][^\r\n]*)", b"\n" + chunk.data):
        line = match[1].decode(errors="replace")
        cells = line.split(None if delimiter == SPACES else delimiter)
        is_row = len(cells) == layout.width and all(is_number(cells[place].strip()) for place in layout.numeric)
        if is_row and re.match(layout.dialect.comment, line):
            number = chunk.first_line + chunk.data.count(b"\n", 0, match.start())
            text = f"{source}, line {number}: {quoted(line)} and any like it were left out as comments."
            yield Notice("commented-row", f"{text} If they are rows, put their labels in quotes.")
            return
