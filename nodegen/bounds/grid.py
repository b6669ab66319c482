"""A grid of limits, fixed beforehand, for norms that are measured only after training.

A bound holds for a class that was chosen before the data. So round each measured norm up to the
grid, and pass ``classes=len(GRID) ** k`` to the slack if k norms were rounded.
"""

import math

from nodegen._core.validation import SIZE, checked_constant

GRID = tuple(0.01 * 1.1**step for step in range(128))


def round_up(norm: float) -> float:
    """The first limit on the grid that is at least ``norm``, or infinity if there is none."""
    norm = checked_constant(SIZE, "norm", norm)
    return next((limit for limit in GRID if limit >= norm), math.inf)
