"""The rows of the three experiments, as appendix B of the paper describes them."""

import torch
from torch import Generator, Tensor

from nodegen.experiments._training.models import Examples

CIRCLE_HORIZON = 10.0


def _gaussian(rows: int, generator: Generator) -> Tensor:
    return torch.randn(rows, 2, generator=generator, dtype=torch.float32, device="cpu")


def sine_of_sum(rows: int, generator: Generator) -> Examples:
    """Figure 1: Gaussian x in the plane, and y = sin(x1 + x2)."""
    x = _gaussian(rows, generator)
    return x, x.sum(1, keepdim=True).sin()


def circle_as_curve(rows: int, generator: Generator) -> Examples:
    """Figure 2, read as a curve: evenly spaced times, and noisy points (sin t, cos t)."""
    noise = 0.5 * _gaussian(rows, generator)
    t = torch.linspace(0, CIRCLE_HORIZON, rows, dtype=noise.dtype, device="cpu")[:, None]
    return t, torch.cat([t.sin(), t.cos()], 1) + noise


def circle_as_map(rows: int, generator: Generator) -> Examples:
    """Figure 2, read as a map: each noisy point is both the input and the target."""
    _, points = circle_as_curve(rows, generator)
    return points, points


def doubling(rows: int, generator: Generator) -> Examples:
    """Figure 3: Gaussian x in the plane, and y = 2x."""
    x = _gaussian(rows, generator)
    return x, 2 * x
