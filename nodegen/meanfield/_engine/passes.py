"""The forward and the backward pass through a whole network."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from nodegen._core.errors import InputError
from nodegen.meanfield._engine.layers import Layer, Pulled

if TYPE_CHECKING:
    from nodegen.meanfield.network import Network

#: Rows times particles in one pass: a processor's cache sets the first, memory the second.
BLOCK_ENTRIES = {"cpu": 2**18, "cuda": 2**26}
FEWEST_BLOCK_ROWS = 16


def placed(network: "Network", rows: np.ndarray) -> Tensor:
    """Checked rows on the network's device, with one matrix for each run."""
    runs, dimension = tuple(network.beta.shape), network.head.shape[-1] - 2
    if rows.shape[-1] != dimension or rows.shape[:-2] not in ((), runs):
        wanted = ", ".join(map(str, (*runs, "n", dimension)))
        raise InputError(f"This network takes x of shape ({wanted}), not {rows.shape}.")
    return network.head.new_tensor(rows).expand(*runs, -1, -1)


def row_slices(network: "Network", z: Tensor) -> Iterator[slice]:
    """Slices of the rows, so that the memory of a pass does not grow with n."""
    particles = network.encoder[..., 0].numel() + network.head[..., 0].numel()
    size = max(BLOCK_ENTRIES["cpu" if z.is_cpu else "cuda"] // particles, FEWEST_BLOCK_ROWS)
    return (slice(first, first + size) for first in range(0, z.shape[-2], size))


def forward(network: "Network", z: Tensor) -> list[Layer]:
    """The L blocks and then the head, applied to ``z``."""
    layers, step = [], network.alpha[..., None, None] / network.depth
    for particles in network.encoder.unbind(-3):
        layers.append(Layer(particles, network.encoder_mass, z, network.activation))
        z = torch.addcmul(z, step, layers[-1].output)
    return [*layers, Layer(network.head, network.head_mass, z, network.activation)]


def output(network: "Network", top: Layer) -> Tensor:
    """The outputs f, from the last layer of ``forward``."""
    return network.beta[..., None] * top.output[..., 0]


def backward(network: "Network", layers: list[Layer]) -> list[Pulled]:
    """Each of ``layers`` with the adjoint, the gradient of f / beta in the layer's output."""
    *blocks, top = layers
    step = network.alpha[..., None, None] / network.depth
    pulled = [top.pulled_by(torch.ones_like(top.output))]
    adjoint = pulled[0].input_gradient()
    for block in reversed(blocks):
        pulled.append(block.pulled_by(adjoint))
        adjoint = torch.addcmul(adjoint, step, pulled[-1].input_gradient())
    return pulled[::-1]
