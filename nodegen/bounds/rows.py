"""A bound turned round: how many rows it needs before it says something."""

import math
from collections.abc import Callable

from nodegen._core.validation import COUNT, POSITIVE, checked_constant


def rows_needed(slack: Callable[..., float], *, target: float, fewest: int = 1) -> float:
    """The fewest rows at which a slack is below ``target``, or infinity if 1e60 are too few.

    Args:
        slack: Takes ``rows=``, as a slack does once ``functools.partial`` has fixed the rest.
        target: The slack to beat. A slack of ``loss_cap`` or more is vacuous.
        fewest: Where the search starts. From here on, the slack must fall as the rows grow.
    """
    target = checked_constant(POSITIVE, "target", target)
    too_few, enough = checked_constant(COUNT, "fewest", fewest) - 1, int(COUNT.high)
    if slack(rows=enough) >= target:
        return math.inf
    # Halving the logarithm of the range finds a count of any size in about fifty steps.
    while enough - too_few > max(1, enough * 1e-12):
        middle = max(math.isqrt(too_few * enough), too_few + 1)
        if slack(rows=middle) < target:
            enough = middle
        else:
            too_few = middle
    return float(enough)
