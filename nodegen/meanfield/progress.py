"""How much of a training is done."""

import math
from collections.abc import Callable

Report = Callable[[float], None]


def evaluations_until(time: float, stiffness: float, tolerance: float) -> float:
    """Roughly how many evaluations the solver needs to reach ``time``.

    Steps grow in proportion to the time, which gives the logarithm. The stages of a step grow like
    the root of its length, which gives the root. The two factors were fitted to runs.
    """
    per_fold = 0.4 * tolerance ** (-1 / 3)
    return per_fold * math.log1p(time * stiffness) + 3.7 * math.sqrt(per_fold * time * stiffness)


def part_of(progress: Report | None, before: float, size: float, total: float) -> Report:
    """Report a piece of work of that ``size``, with ``before`` done already, as part of all."""

    def report(share: float) -> None:
        if progress:
            progress((before + share * size) / total)

    return report
