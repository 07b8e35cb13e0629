"""--reference: which group each of the others is compared with.

It may name only some parts of a group's key. With `--by plate,drug --reference control`, each drug is then compared
with the control of its own plate.
"""

from collections.abc import Mapping, Sequence

from lsqfit.core.passes import Passes
from lsqfit.core.solution import Batch, Solved
from lsqfit.design.problem import Problem
from lsqfit.errors import FitError, UsageError, listing, quoted
from lsqfit.fitting.shared import shared_names
from lsqfit.inference.contrasts import with_contrasts
from lsqfit.options import split_list
from lsqfit.read.table import Labels
from lsqfit.results.base import Key, Notice, group_label

_MOST_LISTED = 12


def check_reference(problem: Problem) -> None:
    if not problem.by:
        raise UsageError("--reference needs groups. Give --by, or several columns to -y.")
    if problem.shares_all:
        raise UsageError("--reference compares the groups' own parameters, and --share leaves none. Share fewer.")


def with_reference(passes: Passes, solved: Solved) -> Solved:
    by, keys = passes.problem.by, list(solved.dropped)
    cells = _named_cells(passes.problem.spec.reference, by, keys)
    references = {key: tuple(cells.get(name, cell) for name, cell in zip(by, key, strict=True)) for key in keys}
    label = group_label(list(cells), tuple(cells.values()))
    fitted = solved.located()
    own = [key for key in keys if references[key] == key]
    if not own:
        raise UsageError(f"--reference: no group has {label}.")
    if len(own) == len(keys):
        raise UsageError(f"--reference: every group has {label}, so there is none to compare with it.")
    if not any(key in fitted for key in own):
        raise FitError(f"--reference: {label} could not be fitted. {solved.failures[own[0]]}")
    pairs = {key: references[key] for key in fitted if references[key] != key and references[key] in fitted}
    shared = shared_names(passes.problem, solved.batches[0].model)
    compared = with_contrasts(passes, solved, pairs, shared) if pairs else solved

    def with_warnings(batch: Batch) -> Batch:
        lacking = {place: references[key] for place, key in enumerate(batch.keys) if references[key] not in fitted}
        return batch.with_notices({place: [_no_reference(by, key)] for place, key in lacking.items()})

    return compared._replace(joint={**solved.joint, "reference": cells}).each(with_warnings)


def _no_reference(by: Sequence[str], key: Key) -> Notice:
    return Notice("no-reference", f"There is no fit of {group_label(by, key)} to compare it with.")


def _named_cells(given: Sequence[str], by: Sequence[str], keys: Sequence[Key]) -> dict[str, str]:
    """By column. Each text is a cell, `column=cell`, or a comma list of those."""
    cells = {name: dict.fromkeys(column) for name, column in zip(by, zip(*keys, strict=True), strict=True)}
    found: dict[str, str] = {}
    for text in given:
        for part in [text] if _meanings(text, cells) else split_list(text) or [text]:
            meanings = _meanings(part, cells)
            if not meanings:
                known = (f"{name} has {_listed(own)}" for name, own in cells.items())
                raise UsageError(f"--reference: there is no group {quoted(part)}. Here {'; '.join(known)}.")
            if len(meanings) > 1:
                spelled = " or ".join(quoted(f"{name}={cell}") for name, cell in meanings)
                raise UsageError(f"--reference {quoted(part)} may mean more than one column. Write {spelled}.")
            ((name, cell),) = meanings
            if found.setdefault(name, cell) != cell:
                raise UsageError(f"--reference takes one group, and was given {_listed([found[name], cell])}.")
    return {name: found[name] for name in by if name in found}


def _meanings(text: str, cells: Mapping[str, Mapping[str, None]]) -> list[tuple[str, str]]:
    title, _, rest = text.partition("=")
    found = [(name, cell) for name, own in cells.items() for cell in _matches(text, own)]
    return found or [(title.strip(), cell) for cell in _matches(rest, cells.get(title.strip(), {}))]


def _matches(text: str, cells: Mapping[str, None]) -> list[str]:
    """The text as a cell would be read. Failing that, 10 finds the 10.0 that a column of floats has."""
    (cell,) = Labels.of([text]).values
    return [each for each in (cell, f"{cell}.0") if each in cells][:1]


def _listed(cells: Sequence[str] | Mapping[str, None]) -> str:
    return listing(list(map(quoted, cells)), most=_MOST_LISTED)
