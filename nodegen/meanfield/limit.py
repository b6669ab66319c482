"""The ODE of equation 2, at infinite depth and width, for a Gaussian law of the particles."""

from typing import Any

import torch
from torch import Tensor
from torchdiffeq import odeint

from nodegen._core.arrays import numbers
from nodegen._core.devices import choose_device
from nodegen._core.errors import InputError
from nodegen._core.formatting import upper_bound
from nodegen._core.validation import Number
from nodegen.meanfield.activations import activation_named
from nodegen.meanfield.data import unit_rows

TIGHT_TOLERANCE = 1e-11
#: The trapezoid rule for a Gaussian mean: its range in standard deviations, and its spacing in
#: the activation's argument. Both errors are below rounding.
REACH, SPACING = 8.5, 0.25
LONGEST_PATH = 100


def limit_features(
    x: Any, mean: Any, *, alpha: float = 1.0, activation: str = "erf", device: str = "auto"
) -> Tensor:
    """z(1) for the unit rows of ``x``, when the law of (u, w, b) is N(``mean``, I) at each depth.

    Under that law u is independent of w.z + b, which is Gaussian with variance z.z + 1. So the
    field needs one integral in one dimension. torchdiffeq solves the ODE.

    Args:
        x: The inputs, (n, d).
        mean: The mean of (u, w, b), of length 2d + 1. Zero is the standard start, where z stays x.
        alpha: The scale of the field.
        activation: ``erf``, ``tanh`` or ``identity``.
        device: ``auto``, ``cpu`` or ``cuda``.
    """
    sigma, alpha = activation_named(activation).value, Number(0).checked("alpha", alpha)
    start = torch.as_tensor(unit_rows(x), device=choose_device(device))
    centre, d = start.new_tensor(numbers("mean", mean).copy()), start.shape[1]
    if centre.shape != (2 * d + 1,):
        raise InputError(f"mean must hold 2d + 1 = {2 * d + 1} numbers: u, then w, then b.")
    u, w, b = centre.split([d, d, 1])
    # erf and tanh are at most 1, which limits |z|. The identity's mean is exact on any grid.
    path = alpha * float(u.norm())
    if path > LONGEST_PATH:
        raise InputError(f"alpha |u| is {upper_bound(path)}. Keep it at most {LONGEST_PATH}.")
    nodes = 2 * round(REACH * (2 + path) / SPACING) + 1
    grid = torch.linspace(-REACH, REACH, nodes, dtype=start.dtype, device=start.device)
    masses = torch.softmax(-(grid**2) / 2, dim=0)

    def field(_: Tensor, z: Tensor) -> Tensor:
        deviation = (z.square().sum(1, keepdim=True) + 1).sqrt()
        return alpha * torch.outer(sigma((z @ w + b)[:, None] + deviation * grid) @ masses, u)

    return odeint(
        field, start, start.new_tensor([0, 1]), rtol=TIGHT_TOLERANCE, atol=TIGHT_TOLERANCE
    )[-1]
