import re
import shlex
import shutil

import pytest

from lsqfit.model.named import FORMULAS
from tests.documents import PAGES, with_fresh_output, write_manual
from tests.support import ROOT, SAMPLES

ADVICE = "run `python -m tests.documents`"


def text_of(path):
    return path.read_text(encoding="utf-8")


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
@pytest.mark.parametrize("page", [page for page in PAGES if "```console" in text_of(page)], ids=lambda page: page.name)
def test_commands_print_what_the_page_shows(page, tmp_path):
    def rounded(text):
        """The last digits of a non-linear fit depend on the processor."""
        return re.sub(r"\d\.\d{13,}", lambda number: f"{float(number[0]):.6f}", text)

    assert rounded(with_fresh_output(page, tmp_path)) == rounded(text_of(page)), ADVICE


@pytest.mark.parametrize("page", [page for page in PAGES if "```python" in text_of(page)], ids=lambda page: page.name)
def test_python_examples_hold(page):
    shutil.copytree(SAMPLES, "sample_data")
    for example in re.findall(r"```python\n(.*?)```", text_of(page), re.DOTALL):
        assert "assert" in example
        exec(example, {})


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    def links(page):
        for name, anchor in re.findall(r"\]\(([^)#]+\.md)?(?:#([^)]+))?\)", text_of(page)):
            yield page.parent / name if name else page, anchor

    def anchors(page):
        headings = re.findall(r"^#+ (.*)", text_of(page), re.MULTILINE)
        return {"", *(re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings)}

    every_link = [link for page in [*PAGES, ROOT / "CHANGELOG.md"] for link in links(page)]
    assert [(target, anchor) for target, anchor in every_link if anchor not in anchors(target)] == []
    assert {target for target, _ in links(PAGES[0])} >= set(PAGES[1:])


@pytest.mark.parametrize("source", ["README.md", "lsqfit/cli/main.py"])
def test_the_jobs_and_the_examples_in_help_run_as_typed_among_the_samples(run, source):
    shutil.copytree(SAMPLES, ".", dirs_exist_ok=True)
    commands = re.findall(r"(?:\| `|^ {6})lsqfit ([^`>\n]+)", text_of(ROOT / source), re.MULTILINE)
    assert len(commands) > 10
    for command in commands:
        run(*shlex.split(command))


def test_the_manual_has_every_warning_code_and_named_formula():
    source = "".join(map(text_of, (ROOT / "lsqfit").rglob("*.py")))
    codes = set(re.findall(r'Notice\(\s*"([a-z-]+)"', source))
    assert len(codes) > 10
    assert {code for code in codes if f"`{code}`" not in text_of(ROOT / "docs/output.md")} == set()
    undocumented = {
        name for name, formula in FORMULAS.items() if f"`{formula}`" not in text_of(ROOT / "docs/nonlinear.md")
    }
    assert undocumented == {"exp", "power", "log"}  # these are with the linear models


def test_man_pages_follow_the_commands(tmp_path):
    write_manual(tmp_path)
    made, kept = ({path.name: text_of(path) for path in folder.iterdir()} for folder in (tmp_path, ROOT / "man"))
    assert made == kept, ADVICE
