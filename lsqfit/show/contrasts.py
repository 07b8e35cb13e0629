"""Each group's differences and ratios against the reference, as a table and as columns."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import repeat

import numpy as np

from lsqfit.results.base import Key, group_label
from lsqfit.results.figures import GroupTable, made
from lsqfit.results.fits import Contrast
from lsqfit.show.layout import Grid, Paragraph, Section, p_value, percent, with_interval

_KINDS = ("contrasts",)


def contrast_columns(table: GroupTable) -> dict[str, dict[str, np.ndarray]]:
    """By name, and by field of a Contrast."""
    kept = (each._replace(figures=made({kind: each.figures.get(kind) for kind in _KINDS})) for each in table.batches)
    table = table._replace(batches=list(kept))
    return {
        name: {field: table.coefficient_column(name, field, _KINDS) for field in Contrast._fields[1:]}
        for name in table.coefficient_names(_KINDS)
    }


def contrast_sections(
    table: GroupTable, by: Sequence[str], reference: Mapping[str, str], level: float, titles: Mapping[str, str]
) -> Iterator[Section]:
    """A table for each value or, if only one group is compared, a single one with a row for each value.

    `titles` has the values to show.
    """
    found: dict[str, dict[Key, list[str]]] = {}
    for name, columns in contrast_columns(table).items():
        rows = map(Contrast, repeat(name), *(each.tolist() for each in columns.values()))
        for key, each in zip(table.keys, rows, strict=True):
            has_error = each.p == each.p  # and so is not NaN
            if name in titles and each.difference == each.difference:
                found.setdefault(titles[name], {})[key] = [
                    *with_interval(each.difference, each.difference_low, each.difference_high, has_error, 3),
                    *with_interval(each.ratio, each.ratio_low, each.ratio_high, has_error, 3),
                    p_value(each.p),
                ]

    reference_label = group_label(list(reference), tuple(reference.values()))

    def section(subject: str, first: Sequence[str], rows: list[list[str]]) -> Section:
        interval = f"{percent(level)} interval"
        keys = len(first)
        grid = Grid([*first, "difference", interval, "ratio", interval, "p"], rows, keys, bound=(keys + 1, keys + 3))
        return [Paragraph(f"{subject} against {reference_label}"), grid]

    if len(compared := {key for own in found.values() for key in own}) == 1:
        (key,) = compared
        yield section(group_label(by, key), [""], [[name, *own[key]] for name, own in found.items()])
    else:
        for name, own in found.items():
            yield section(name, by, [[*key, *cells] for key, cells in own.items()])
