"""One step of the second-order Runge-Kutta-Chebyshev method (Sommeijer, Shampine and Verwer).

A gradient flow's Jacobian has real eigenvalues, and ours reach about -n. With s stages this
method is stable on [-0.65 s^2, 0]. So a step h costs about sqrt(h n) evaluations, where a
classical explicit method needs h n, and no linear system is solved.
"""

import math
from collections.abc import Callable
from functools import cache

from torch import Tensor

DAMPING = 2 / 13
STABLE_LENGTH = 0.65


def stages_for(step: float, stiffness: float) -> int:
    """Enough stages for a stable step, if no eigenvalue lies below ``-stiffness``."""
    return 1 + int(math.sqrt(1 + step * stiffness / STABLE_LENGTH))


def longest_step(stages: int, stiffness: float) -> float:
    """The longest stable step with that many stages."""
    return STABLE_LENGTH * (stages**2 - 1) / stiffness


@cache
def _coefficients(stages: int) -> tuple[float, list[tuple[float, float, float, float]]]:
    """The first stage's share of the step, and the four weights of each later stage."""
    centre = 1 + DAMPING / stages**2
    # The Chebyshev polynomials at the centre, with their first and second derivatives.
    value, slope, bend = [1.0, centre], [0.0, 1.0], [0.0, 0.0]
    for _ in range(stages - 1):
        bend.append(4 * slope[-1] + 2 * centre * bend[-1] - bend[-2])
        slope.append(2 * value[-1] + 2 * centre * slope[-1] - slope[-2])
        value.append(2 * centre * value[-1] - value[-2])
    scale = slope[-1] / bend[-1]
    b = [bend[max(j, 2)] / slope[max(j, 2)] ** 2 for j in range(stages + 1)]
    weights = []
    for j in range(2, stages + 1):
        ratio, offset = 2 * b[j] / b[j - 1], 1 - b[j - 1] * value[j - 1]
        weights.append((ratio * centre, -b[j] / b[j - 2], ratio * scale, -offset * ratio * scale))
    return b[1] * scale, weights


def increment(
    field: Callable[[Tensor], Tensor], state: Tensor, rate: Tensor, step: float, stages: int
) -> Tensor:
    """The change of ``state`` over one step, where ``rate`` is ``field(state)``."""
    first, weights = _coefficients(stages)
    older, last = 0 * rate, first * step * rate
    for on_last, on_older, on_field, on_rate in weights:
        new = field(state + last) * (on_field * step)
        new.add_(last, alpha=on_last).add_(older, alpha=on_older).add_(rate, alpha=on_rate * step)
        older, last = last, new
    return last


def local_error(change: Tensor, rate: Tensor, new_rate: Tensor, step: float) -> Tensor:
    """An estimate of a step's error, from its distance to the trapezoid rule."""
    return 0.8 * (step / 2 * (rate + new_rate) - change)
