"""Reports as Markdown, read back by a parser of it."""

from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

import lsqfit
from lsqfit.show.layout import Grid, Paragraph
from lsqfit.show.markdown import as_markdown
from tests.support import SAMPLES

TEXTS = [
    *("a|b", r"a\|b", "*a*", "_a_ b_c", "__a__", "`a`", "````", "[a](b)", "![a](b)", "<b>a</b>", "<1@b.c>", "<!-- a"),
    *("&amp; &#65; &", "~~a~~", "$a$", "# a", "- a", "+ a", "1. a", "1) a", "> a", "---", "===", "a\\", "[a]: b"),
]


def page(text):
    return ElementTree.fromstring(f"<div>{MarkdownIt().enable(['table', 'strikethrough']).render(text)}</div>")


@pytest.mark.parametrize("text", TEXTS)
def test_users_text_stays_text(text):
    parts = [Paragraph(text), Paragraph(text, "bold"), Paragraph(text, "bold", True), Grid([text, "n"], [[text, "1"]])]
    found = page(as_markdown([parts]))
    assert [found.findtext(path).strip() for path in ("p", "p/strong", "pre/code", ".//th", ".//td")] == [text] * 5


def test_a_line_break_in_a_cell_does_not_end_its_row():
    assert page(as_markdown([[Grid(None, [["a\nb", "1"]])]])).findtext(".//td") == "a\\nb"


@pytest.mark.parametrize(
    "arguments",
    [
        ["fit", SAMPLES / "line.csv", "--at", "99", "--errors", "hc3"],
        ["fit", SAMPLES / "disks.csv", "--by", "host"],
        ["compare", SAMPLES / "line.csv"],
        ["predict", "m.json", SAMPLES / "line.csv"],
        ["predict", "m.json", "--at-y", "3"],
        ["solve", SAMPLES / "underconstrained.csv"],
        ["cond", SAMPLES / "touchy.csv", "--inverse"],
    ],
)
def test_every_report_has_all_its_words_and_numbers(run, arguments):
    lsqfit.fit(SAMPLES / "line.csv", save="m.json")
    found = page(run(*arguments, "--format", "markdown").stdout)
    words = {word for word in run(*arguments, env={"COLUMNS": "300"}).stdout.split() if "─" not in word}
    assert words <= set(" ".join(found.itertext()).split())
    assert found.find("table") is not None
    assert not [each for each in found.findall("p") if "|" in (each.text or "")]


def test_python_gives_the_same(run):
    path = SAMPLES / "line.csv"
    assert lsqfit.fit(path).to_markdown() == run("fit", path, "--format", "markdown").stdout
