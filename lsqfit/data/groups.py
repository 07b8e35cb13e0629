"""Split blocks of rows by their --by cells."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from lsqfit.data.table import Block, Labels
from lsqfit.numerics.arrays import Integers
from lsqfit.results.base import Key

# Each group costs a fixed time in each batch, so blocks are gathered up to this many numbers before they are split.
_BATCH_NUMBERS = 3_200_000


def group_label(by: Sequence[str], key: Key) -> str:
    return ", ".join(f"{name} = {text}" for name, text in zip(by, key, strict=True))


def _key_codes(labels: Sequence[Labels]) -> tuple[Integers, list[Key]]:
    """A code for each row, and the key that each code stands for."""
    codes = labels[0].codes
    keys: list[Key] = [(value,) for value in labels[0].values]
    for more in labels[1:]:
        pairs, codes = np.unique(codes * len(more.values) + more.codes, return_inverse=True)
        keys = [(*keys[pair // len(more.values)], more.values[pair % len(more.values)]) for pair in pairs.tolist()]
    return codes, keys


def _members(codes: Integers, keys: Sequence[Key]) -> list[tuple[Key, Integers]]:
    """Each key that occurs, with its rows, in order of first appearance."""
    order = np.argsort(codes.astype(np.uint16) if len(keys) <= 1 << 16 else codes, kind="stable")
    ends = np.cumsum(np.bincount(codes, minlength=len(keys))).tolist()
    found = [(key, order[start:end]) for key, start, end in zip(keys, [0, *ends], ends, strict=False) if end > start]
    return sorted(found, key=lambda entry: entry[1].item(0))


def groups_in(block: Block, by: Sequence[str]) -> Sequence[tuple[Key, Integers | slice]]:
    """Without `by`, all rows are one group."""
    return _members(*_key_codes([block.labels[name] for name in by])) if by else [((), slice(None))]


def grouped(blocks: Iterable[Block], by: Sequence[str]) -> Iterator[tuple[Key, Block]]:
    """A group comes once for each batch in which it has rows."""
    held: list[Block] = []
    codes: list[Integers] = []
    index: dict[Key, int] = {}

    def batch() -> Iterator[tuple[Key, Block]]:
        groups, whole = _members(np.concatenate(codes), list(index)), Block.joined(held)
        for each in (held, codes, index):
            each.clear()
        return ((key, whole.take(rows)) for key, rows in groups)

    numbers = 0
    for block in blocks:
        local, keys = _key_codes([block.labels[name] for name in by])
        codes.append(np.array([index.setdefault(key, len(index)) for key in keys], np.int32)[local])
        held.append(block._replace(labels={}))
        numbers += len(local) * (1 + len(block.numbers) + 10 * len(block.literals))
        if numbers >= min(_BATCH_NUMBERS, 1000 * len(index)):
            yield from batch()
            numbers = 0
    if held:
        yield from batch()
