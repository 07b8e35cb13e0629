"""A report as HTML, for notebooks."""

from collections.abc import Iterable, Sequence
from html import escape

from lsqfit.errors import counted
from lsqfit.show.layout import Facts, Grid, Paragraph, Part, Section, escape_for_terminal

_MOST_ROWS = 200
_SKETCH_WIDTH = 100
_STYLES = {"bold": "font-weight:bold", "dim": "opacity:0.7", "yellow": "color:#b36b00"}


def as_html(sections: Iterable[Section]) -> str:
    """The classes keep Jupyter from reading the text between two dollar signs as mathematics."""
    parts = "\n".join(_part(part) for section in sections for part in section)
    return f'<div class="tex2jax_ignore mathjax_ignore">\n{parts}\n</div>'


def _part(part: Part) -> str:
    if isinstance(part, Paragraph):
        font = "font-family:monospace" if part.is_equation else ""
        return _element("p", part.text, f"{_STYLES.get(part.style, '')};{font}")
    if isinstance(part, Facts):
        return _table(Grid(None, part.pairs))
    if isinstance(part, Grid):
        return _table(part)
    from lsqfit.show.sketch import sketch

    drawing = "\n".join("".join(text for text, _ in line) for line in sketch(part, _SKETCH_WIDTH, is_ascii=False))
    return f'<pre style="line-height:1.2">{escape(drawing)}</pre>'


def _table(grid: Grid) -> str:
    def row(cells: Sequence[str], tag: str, style: str = "") -> str:
        sides = ["left"] * grid.keys + ["right"] * len(cells)
        inside = (_element(tag, cell, f"text-align:{side};{style}") for cell, side in zip(cells, sides, strict=False))
        return f"<tr>{''.join(inside)}</tr>"

    head = f"<thead>{row(grid.header, 'th')}</thead>" if grid.header else ""
    body = "\n".join(
        row(cells, "td", _STYLES["bold"] if number == grid.marked else "")
        for number, cells in enumerate(grid.rows[:_MOST_ROWS])
    )
    more = len(grid.rows) - _MOST_ROWS
    note = _part(Paragraph(f"... and {counted(more, 'more row')}, which to_frame() has.", "dim")) if more > 0 else ""
    return f"<table>{head}<tbody>\n{body}\n</tbody></table>{note}"


def _element(tag: str, text: str, style: str) -> str:
    return f'<{tag} style="{style.strip(";")}">{escape(escape_for_terminal(text))}</{tag}>'
