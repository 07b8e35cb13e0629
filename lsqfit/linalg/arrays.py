"""Names for numpy arrays by what they hold, and small tools for them."""

import math
import sys
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Integers: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]
Objects: TypeAlias = NDArray[Any]
Range: TypeAlias = tuple[float, float]  # the lowest value and the highest

EPSILON = sys.float_info.epsilon


def among(sqrt_weights: Floats | None, rows: Mask | Integers | slice) -> Floats | None:
    """Those of some rows, if there are weights."""
    return None if sqrt_weights is None else sqrt_weights[rows]


def range_of(values: Floats) -> Range:
    """NaN if any value is. That of no values runs from infinity to minus infinity."""
    return float(np.minimum.reduce(values, initial=math.inf)), float(np.maximum.reduce(values, initial=-math.inf))


def inner_products(one: Floats, other: Floats) -> Floats:
    """one @ other.mT. For a tall stack of few columns, dot products take half the time, and less on two threads."""
    if one.ndim < 3 or len(one) < 200 or one.shape[-2] * other.shape[-2] > 9:
        return one @ other.mT
    return np.asarray(np.vecdot(one[..., None, :], other[..., None, :, :]))


def triangle(matrices: Floats) -> Floats:
    """R of the QR factorisation, for a matrix or a stack of them."""
    return np.asarray(np.linalg.qr(matrices, mode="r"))


def spread_rows(rows: int, count: int) -> Integers:
    """One row at random from each of `count` equal stretches: even cover, and no stride for a period to hide in."""
    if rows <= count:
        return np.arange(rows)
    edges = np.linspace(0, rows, count + 1).astype(np.int64)
    return np.random.default_rng(0).integers(edges[:-1], edges[1:])


def scrambled(numbers: Integers) -> Integers:
    """A fixed hash of each number (SplitMix64's steps): as good as random, and the same on every run."""
    mixed = numbers.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        mixed = (mixed ^ (mixed >> np.uint64(31))) * np.uint64(multiplier)
    return mixed


def order_along(x: Floats) -> Integers:
    """The order of x, for rows that come sorted by their values. Replicates are shuffled out of the order of y."""
    return np.lexsort((scrambled(np.arange(len(x))), x))


def running_median(values: Floats, width: int) -> Floats:
    """Over an odd number of neighbours, which are mirrored at the ends."""
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(values, width // 2, "reflect"), width)
    return np.sort(windows)[:, width // 2]


def lengths(array: Floats, axis: int, *, of_zeros: float = 1.0) -> Floats:
    """Euclidean lengths along an axis. What is all zero gets `of_zeros`, by default a harmless divisor."""
    vectors = array if axis == -1 else np.moveaxis(array, axis, -1)  # which takes longer than a short sum
    found = np.sqrt(np.einsum("...i,...i->...", vectors, vectors))
    if (extreme := (found < 1e-140) | (found > 1e140)).any():
        found[extreme] = np.hypot.reduce(vectors[extreme], axis=-1, initial=0)
        found[found < 1e-307] = of_zeros
    return np.asarray(found)
