"""Which labels are gaps, and which look alike."""

import re
from collections.abc import Collection

import numpy as np

from lsqfit.errors import listing, quoted
from lsqfit.linalg.arrays import Mask
from lsqfit.options import Reading
from lsqfit.read.numbers import MISSING
from lsqfit.read.table import Labels, loose_name
from lsqfit.results.base import Notice

# Among numbers these mark a gap. Among words they are levels: no treatment, or the low setting of a + and - design.
_REAL_LEVELS = frozenset(["none", "None", "NONE", "-", "−"])


def spelling_notices(name: str, labels: Collection[str], *, are_levels: bool = False) -> list[Notice]:
    """Labels that differ only in case, spacing or a final mark stay apart, which may not be meant.

    So do levels such as 0.5 and 0.50, though as a rule a category's numbers count by their value.
    """
    texts = list(labels)
    loose = re.sub(r"[.,;:*?!†]+(?=\0)", "", loose_name("\0".join([*texts, ""])).replace(" ", ""))
    keys = (re.sub(r"(\.\d+?)0+(?=\0)|\.0(?=\0)", r"\1", loose) if are_levels else loose).split("\0")[:-1]
    if len(set(keys)) == len(keys):
        return []
    alike: dict[str, list[str]] = {}
    for key, text in zip(keys, texts, strict=True):
        alike.setdefault(key, []).append(quoted(text))
    sets = [listing(sorted(each), most=4) for key, each in alike.items() if key and each[1:]]
    found = "; ".join(sets[:3])
    if len(sets) > 3:
        found += f"; and {len(sets) - 3:,} more such"
    text = (
        f"{quoted(name)} has labels that look alike, and they were kept apart: {found}. If they are one, spell them so."
    )
    return [Notice("similar-labels", text)] if sets else []


def missing_levels(reading: Reading) -> frozenset[str]:
    return (MISSING - _REAL_LEVELS) | {text.strip() for text in reading.missing}


def lacks_level(labels: Labels, missing: frozenset[str]) -> Mask:
    return np.array([text in missing for text in labels.values], bool)[labels.codes]
