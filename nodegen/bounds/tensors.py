"""log V from tensors of norms, so that training can follow its gradient. It loads no torch."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor


def log_bound_from_norms(weights: Tensor, biases: Tensor, radius: Tensor, horizon: float) -> Tensor:
    """log V of the repaired Lemma 5.1, with the product of the weight norms as L_f."""
    weights = weights.double()
    powers = weights.amax(1, keepdim=True) ** (weights.new_ones(weights.shape[1]).cumsum(0) - 1)
    offset = biases.amax(1) * powers.sum(1)
    return (radius + horizon * offset).log() + horizon * weights.prod(1)
