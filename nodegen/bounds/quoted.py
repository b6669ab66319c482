"""Other authors' bounds, as the paper's appendix quotes them. They are for comparison only.

The appendix leaves their constants undefined. In our reading ``weight_norm`` bounds the sum of
the weights' absolute values at any one time, ``weight_rate`` is each weight's Lipschitz constant
in time, and ``input_norm`` and ``outcome_norm`` bound the data.
"""

import math

from nodegen._core.errors import InputError
from nodegen._core.validation import POSITIVE, checked
from nodegen.bounds.arithmetic import exp, product


def _require_rows(rows: int, fewest: float, theorem: str, condition: str) -> None:
    if rows < fewest:
        raise InputError(f"{theorem} needs rows >= {condition} = {fewest:g}, but has {rows:,}.")


def _bracket(rows: int, entropy: float, drift: float, delta: float) -> float:
    """The three terms that Theorems A.1 and A.3 share: size, drift and confidence."""
    return math.sqrt(entropy / rows) + drift / rows**0.25 + math.sqrt(-math.log(delta) / rows)


@checked
def printed_marion_ode_slack(
    *,
    rows: int,
    basis: int,
    weight_norm: float,
    weight_rate: float,
    loss_lipschitz: float,
    basis_lipschitz: float,
    basis_size: float,
    input_norm: float,
    outcome_norm: float,
    delta: float = 0.05,
) -> float:
    """The slack of Theorem A.1, for a field that is a weighted sum of ``basis`` fixed fields.

    Each of those is ``basis_lipschitz``-Lipschitz and at most ``basis_size`` long. The formula
    vanishes with ``basis_lipschitz``, which cannot be right, so that must be at least 1.
    """
    total = basis * POSITIVE.checked("weight_norm", weight_norm)
    if basis_lipschitz < 1:
        raise InputError("Theorem A.1 needs basis_lipschitz >= 1. Round it up to 1.")
    fewest = 9 * max(1 / total / total, 1)
    _require_rows(rows, fewest, "Theorem A.1", "9 max(1 / (basis * weight_norm)^2, 1)")
    stretch = exp(basis_lipschitz * weight_norm)
    reach = input_norm + product(basis_size, weight_norm, stretch) + outcome_norm
    entropy = (basis + 1) * math.log(total * rows)
    bracket = _bracket(rows, entropy, basis * math.sqrt(weight_rate), delta)
    return product(6, loss_lipschitz, basis_lipschitz, stretch, reach, bracket)


@checked
def printed_marion_resnet_slack(
    *,
    rows: int,
    dimension: int,
    weight_norm: float,
    weight_rate: float,
    loss_lipschitz: float,
    input_norm: float,
    outcome_norm: float,
    activation_lipschitz: float = 1.0,
    delta: float = 0.05,
) -> float:
    """The slack of Theorem A.3, for blocks ``z + W_k sigma(z) / blocks`` at any depth."""
    POSITIVE.checked("weight_norm", weight_norm)
    fewest = 9 / weight_norm * max(1 / dimension / dimension / dimension**2 / weight_norm, 1)
    condition = "9 max(1 / (dimension^4 weight_norm), 1) / weight_norm"
    _require_rows(rows, fewest, "Theorem A.3", condition)
    stretch = exp(activation_lipschitz * weight_norm)
    reach = product(input_norm, stretch) + outcome_norm
    entropy = (dimension + 1) ** 2 * math.log(weight_norm * dimension * rows)
    bracket = _bracket(rows, entropy, dimension**2 * math.sqrt(weight_rate), delta)
    return product(6 * math.sqrt(2), loss_lipschitz, max(stretch / weight_norm, 1), reach, bracket)


@checked
def printed_margin_slack(
    *,
    rows: int,
    dimension: int,
    blocks: int,
    weight_norm: float,
    input_norm: float,
    margin: float,
    delta: float = 0.05,
) -> float:
    """The slack of Corollary A.4, divided by its universal constant, which has no known value."""
    if blocks < weight_norm:
        raise InputError(
            f"Corollary A.4 needs blocks >= weight_norm, but {blocks:,} < {weight_norm:g}."
        )
    capacity = product(input_norm, weight_norm, exp(weight_norm), math.log(dimension), blocks**0.5)
    return (capacity / margin + math.sqrt(-math.log(delta))) / math.sqrt(rows)
