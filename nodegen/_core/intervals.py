"""Student's confidence interval for a mean, which every verdict on a slope uses."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

CONFIDENCE = 0.95


def mean_with_interval(values: ArrayLike) -> tuple[float, float, float]:
    """The mean of the finite values, and the ends of its 95% interval. NaN where too few."""
    kept = np.asarray(values, float)
    kept = kept[np.isfinite(kept)]
    mean = float(kept.mean()) if len(kept) else math.nan
    if len(kept) < 2:
        return mean, math.nan, math.nan
    half = stdtrit(len(kept) - 1, (1 + CONFIDENCE) / 2) * kept.std(ddof=1) / math.sqrt(len(kept))
    return mean, mean - float(half), mean + float(half)
