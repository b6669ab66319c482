"""The paper's noisy circle, and the ladder of bounds for a neural ODE that is fitted to it."""

from nodegen.circle.comparison import ladder
from nodegen.circle.problem import (
    HORIZON,
    LOSS_CAP,
    NOISE,
    START,
    TanhField,
    best_constant_risk,
    centre,
    fit,
    sample,
    true_risk,
)

__all__ = [
    "HORIZON",
    "LOSS_CAP",
    "NOISE",
    "START",
    "TanhField",
    "best_constant_risk",
    "centre",
    "fit",
    "ladder",
    "sample",
    "true_risk",
]
