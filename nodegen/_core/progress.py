"""How a long computation says how far it is. ``display.Progress`` shows that to a reader."""

from collections.abc import Callable

#: Is called with the share of the work that is done, from 0 to 1.
ProgressCallback = Callable[[float], None]


def silent(share: float) -> None:
    """The callback for when nobody listens."""


def part_of(progress: ProgressCallback | None, start: float, end: float) -> ProgressCallback:
    """The callback for a piece of work that takes ``progress`` from ``start`` to ``end``."""
    return (lambda share: progress(start + share * (end - start))) if progress else silent
