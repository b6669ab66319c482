"""A model's errors on held-out units, and the constant predictor that a model should beat."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nodegen._core.losses import capped, capped_losses, lengths

#: The search for the best constant uses at most about this many values.
SEARCH_VALUES = 20_000
STARTS = 16
STEPS = 40


@dataclass(frozen=True)
class Errors:
    """Each row's ``|y - prediction|``, and how those become the losses that a bound counts."""

    distances: np.ndarray
    cap: float
    #: Turns one value for each row into one for each unit, such as a subject or a trajectory.
    per_unit: Callable[[np.ndarray], np.ndarray] = np.asarray

    @cached_property
    def losses(self) -> np.ndarray:
        # A mean of losses at the cap can round to just above it.
        return capped(self.per_unit(capped(self.distances, self.cap)), self.cap)


def _descend(y: np.ndarray, centre: np.ndarray, cap: float) -> np.ndarray:
    """Weiszfeld's steps, each towards the geometric median of the rows within the cap."""
    for step in range(STEPS):
        distances = lengths(y - centre)
        near = distances < cap
        if not distances[near].any():
            break
        # A floor that shrinks keeps a row under the centre from pinning it there.
        weights = 1 / np.maximum(distances[near], distances[near].mean() * 0.7**step)
        centre = centre + weights @ (y[near] - centre) / weights.sum()
    return centre


def best_constant(y: np.ndarray, cap: float) -> np.ndarray:
    """The constant with the least mean loss on ``y`` that a search from several starts finds."""
    ordered = np.argsort(y[:, 0], kind="stable")

    def spread(count: int) -> np.ndarray:
        count = min(count, len(y))
        return y[ordered[((np.arange(count) + 0.5) * len(y) / count).astype(int)]]

    sample = spread(max(SEARCH_VALUES // y.shape[1], 200))
    starts = [np.median(sample, axis=0), *spread(STARTS)]
    found = [_descend(sample, start, cap) for start in starts]
    return min([*starts, *found], key=lambda centre: capped_losses(sample, centre, cap).mean())


def constant_risk(y: np.ndarray, cap: float) -> float:
    """The mean loss on ``y`` of the best constant found."""
    return float(capped_losses(y, best_constant(y, cap), cap).mean())
