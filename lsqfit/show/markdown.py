"""A report as Markdown, with GitHub's tables, for a document."""

import re
from collections.abc import Iterable

from lsqfit.show.layout import Facts, Grid, Paragraph, Section, escape_for_terminal

# What GitHub or Pandoc would take for markup. The rest is left bare, so that the source stays easy to read.
_MARKUP = re.compile(
    r"""[\\`*\[\]~$|@]
    | <(?![\d ]) | &(?=\#?\w+;)            # a tag or an entity, but not <1e-300
    | (?<![^\W_])_ | _(?![^\W_])           # within a word it is plain
    | \^(?=\S*\^)                          # a superscript lies between two
    """,
    re.VERBOSE,
)
_BEFORE_BLOCK_MARK = re.compile(r"^(?:(?=[-+#>:=(])|\w+(?=[.)] ))")  # a line that would open a list, heading or quote
_NARROWEST = 4  # of a column, for its rule to have three dashes and a colon
_WIDEST_PADDED = 40


def as_markdown(sections: Iterable[Section]) -> str:
    """A plot is left out."""
    blocks = []
    for part in (part for section in sections for part in section):
        if isinstance(part, Paragraph):
            blocks.append(_paragraph(part))
        elif isinstance(part, Facts):
            blocks.append(_table(Grid(("statistic", "value"), part.pairs)))
        elif isinstance(part, Grid):
            blocks.append(_table(part))
    return "\n\n".join(blocks) + "\n"


def _paragraph(paragraph: Paragraph) -> str:
    if paragraph.is_equation:
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", paragraph.text))])
        return f"{fence}text\n{escape_for_terminal(paragraph.text)}\n{fence}"
    text = _escaped(paragraph.text)
    return f"**{text}**" if paragraph.style == "bold" else _BEFORE_BLOCK_MARK.sub(r"\g<0>\\", text)


def _table(grid: Grid) -> str:
    """Markdown has no table without a header, so such a one gets an empty header."""
    columns = []
    for place, column in enumerate(zip(grid.header or [""] * len(grid.rows[0]), *grid.rows, strict=True)):
        cells = list(map(_escaped, column))
        width = min(max(_NARROWEST, *map(len, cells)), _WIDEST_PADDED)
        pad = str.ljust if place < grid.keys else str.rjust
        title, *body = (pad(cell, width) for cell in cells)
        columns.append([title, pad(":", width).replace(" ", "-"), *body])
    return "\n".join(f"| {' | '.join(row)} |" for row in zip(*columns, strict=True))


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", escape_for_terminal(text).strip())
