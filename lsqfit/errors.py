"""The errors that lsqfit raises on purpose. Each message names the cause, the place and what to try."""

from collections.abc import Sequence

BEYOND_FLOAT64 = (
    "This fit needs numbers that are too large or too small for float64. "
    "Give x, y and any weights or σ in units that bring them nearer to 1."
)


class LsqfitError(Exception):
    """Base of every error that lsqfit raises; `status` is the command's exit status."""

    status = 1


class DataError(LsqfitError):
    """The data cannot be used."""


class UsageError(LsqfitError):
    """An option or an expression is wrong."""

    status = 2


class FitError(LsqfitError):
    """No trustworthy fit was found."""

    status = 3


def listing(items: Sequence[object], *, total: int | None = None, most: int = 30) -> str:
    """Join items as prose: 'a, b and c', or 'a, b and 7 more'."""
    words = [str(item) for item in items[:most]]
    if rest := (total or len(items)) - len(words):
        words.append(f"{rest:,} more")
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def quoted(text: str) -> str:
    """Users' text inside a message, cut so that a runaway cell cannot flood the screen."""
    return f"'{text}'" if len(text) <= 80 else f"'{text[:77]}...'"
