"""Covers and packings of finite sets, whose points are the rows of an array."""

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.spatial.distance import cdist


def smallest_cover(points: np.ndarray, radius: float) -> np.ndarray:
    """The indices of a smallest proper cover in the Euclidean distance, by integer programming."""
    reaches = cdist(points, points) <= radius
    ones = np.ones(len(points))
    chosen = milp(
        ones, constraints=LinearConstraint(reaches, lb=1), integrality=ones, bounds=Bounds(0, 1)
    )
    return np.flatnonzero(chosen.x > 0.5)


def greedy_packing(points: np.ndarray, separation: float, metric: str = "euclidean") -> np.ndarray:
    """The indices of points that are more than ``separation`` apart, with no room for another.

    They form a cover of radius ``separation``, and no cover of half that radius has fewer balls.
    ``metric`` is one of ``scipy.spatial.distance.cdist``.
    """
    chosen, left = [], np.arange(len(points))
    while len(left):
        chosen.append(left[0])
        left = left[cdist(points[left[:1]], points[left], metric)[0] > separation]
    return np.array(chosen)
