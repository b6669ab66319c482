"""Solve a stack of neural ODEs, and differentiate the solve.

Every trial of the stack has its own number of steps; the shorter ones end in steps of length
zero. Both passes work in tensors that are allocated once. That spares the CPU its page faults,
and lets CUDA replay a whole pass as one graph.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from nodegen.experiments._training.architecture import Architecture
from nodegen.experiments._training.graphs import Graphs
from nodegen.experiments._training.schemes import MEMORY, basis_size, side_by_side, smooth_basis

# ReLU's derivative, as autograd applies it: one pass, with no mask kept.
_through_relu = torch.ops.aten.threshold_backward.grad_input


class Integrator:
    """The workspace for solving one stack of ODEs again and again, with changing weights.

    States and activations are kept as trials by coordinates by rows, which makes the products with
    narrow layers several times as fast. Their last coordinate stays 1, so that a layer with its
    bias is a single matrix product.

    Args:
        architecture: The field and its time span.
        inputs: An example of what it will be called with, for its shape, precision and device.
        products: The precision of the matrix products. States keep that of ``inputs``.
        graphs: Where to keep the passes as CUDA graphs. Without it they run plainly.
    """

    #: Whether every step's activations are kept. Otherwise each step overwrites the last one's.
    keeps_activations = False

    def __init__(
        self,
        architecture: Architecture,
        inputs: Tensor,
        products: torch.dtype | None = None,
        graphs: Graphs | None = None,
    ) -> None:
        self.architecture, self.graphs = architecture, graphs
        self.keeps_path = architecture.curve_start is not None
        self.trials, self.rows, dimension = architecture.initial_states(inputs).shape
        self.state = inputs.new_ones(self.trials, dimension + 1, self.rows)
        self.ring = inputs.new_zeros(self.trials, MEMORY, dimension + 1, self.rows)
        self.slots = self.ring.unbind(1)
        self.layers = [
            inputs.new_zeros(self.trials, after + 1, before + 1, dtype=products)
            for before, after in pairwise(architecture.sizes)
        ]
        for hidden in self.layers[:-1]:
            hidden[:, -1, -1] = 1
        self.evaluations: list[int] = []
        self.capacity = self.steps = 0

    def __call__(self, inputs: Tensor, layers: Sequence[Tensor], counts: Iterable[int]) -> Tensor:
        """Each trial's states, from its count of evaluations: trials by rows by dimension.

        For a map, ``inputs`` are initial states and the result is at the horizon. For a curve they
        are a column of times, and the result lies on the polygon through the solver's nodes.
        """
        if (evaluations := [int(count) for count in counts]) != self.evaluations:
            self._plan(evaluations)
        states = self._states(self.architecture.initial_states(inputs), *layers)
        return _on_polygon(self.times, states, inputs) if self.keeps_path else states

    def _states(self, start: Tensor, *layers: Tensor) -> Tensor:
        return self.solve(start, *layers)

    @torch.no_grad()
    def solve(self, start: Tensor, *layers: Tensor) -> Tensor:
        """The final states or, for a curve, the states at all nodes."""
        for own, given in zip(self.layers, layers, strict=True):
            own[:, :-1] = given
        self.state[:, :-1] = start.mT
        self.state[:, -1] = 1
        self._run(self._forward)
        states = self.path[:, : self.steps + 1] if self.keeps_path else self.state.mT
        return states[..., :-1].clone()

    def _plan(self, evaluations: list[int]) -> None:
        self.evaluations, self.steps = evaluations, max(evaluations)
        if self.steps > self.capacity:
            self._allocate(self.steps + self.steps // 2)
        times, weights = side_by_side(
            evaluations, self.architecture.horizon, self.architecture.grading
        )
        self.times = torch.from_numpy(times).to(self.state)
        self.weights[:, : self.steps] = torch.from_numpy(weights)
        if self.architecture.sine:
            self.sines[: self.steps, ..., :-1] = self.times.T[:-1, :, None, None].sin()

    def _allocate(self, capacity: int) -> None:
        self.capacity = capacity
        sizes = [size + 1 for size in self.architecture.sizes]
        self.activations = [self._per_step(size, self.keeps_activations) for size in sizes]
        self.activations_at = list(zip(*self.activations, strict=True))
        self.weights = self.state.new_zeros(2, capacity, self.trials, 1, MEMORY)
        self.sines = self.layers[0].new_ones(capacity, self.trials, 1, sizes[-2])
        self.path = self.state.new_zeros(self.trials, capacity + 1, sizes[0])
        # A graph holds addresses, so those of earlier tensors must never be replayed.
        self.allocation = object()

    def _per_step(self, size: int, kept: bool) -> Tensor:
        store = self.layers[0].new_empty(self.capacity if kept else 1, self.trials, size, self.rows)
        return store.expand(self.capacity, -1, -1, -1)

    def _run(self, one_pass: Callable[[], None]) -> None:
        if self.graphs is None:
            return one_pass()
        return self.graphs.run((self.allocation, one_pass.__name__, self.steps), one_pass)

    def _layers_at(self, step: int) -> list[Tensor]:
        if not self.architecture.sine:
            return self.layers
        return [*self.layers[:-1], self.layers[-1] * self.sines[step]]

    def _forward(self) -> None:
        architecture, last = self.architecture, len(self.layers) - 1
        state, slopes = self.state.view(self.trials, 1, -1), self.ring.zero_().flatten(2)
        for step, weights in enumerate(self.weights[0, : self.steps]):
            values = self.activations_at[step]
            values[0].copy_(self.state)
            if self.keeps_path:
                self.path[:, step] = self.state[..., 0]
            for index, layer in enumerate(self._layers_at(step)):
                torch.bmm(layer, values[index], out=values[index + 1])
                if index < last or architecture.relu_last:
                    values[index + 1].relu_()
            self.slots[step % MEMORY].copy_(values[-1])
            state.baddbmm_(weights, slopes)
        if self.keeps_path:
            self.path[:, self.steps] = self.state[..., 0]


class DifferentiableIntegrator(Integrator):
    """An integrator whose states autograd can differentiate, by running its steps backwards.

    Each call overwrites what the backward pass needs of the call before.
    """

    keeps_activations = True

    def __init__(
        self,
        architecture: Architecture,
        inputs: Tensor,
        products: torch.dtype | None = None,
        graphs: Graphs | None = None,
    ) -> None:
        super().__init__(architecture, inputs, products, graphs)
        self.scratch = torch.zeros_like(self.state)
        self.gradients = [torch.zeros_like(layer) for layer in self.layers]
        # A field of one layer multiplies only states, whose smoothness shortens its gradient.
        self.compresses = len(architecture.sizes) == 2
        # In a wide ReLU field about half the units are off on every row, at a given step. Finding
        # them would make a GPU wait, and bfloat16 kernels are compiled anew for every shape.
        cheap = inputs.is_cpu and products in (None, inputs.dtype) and self.trials == 1
        self.skips_idle_units = (
            cheap and self.compresses and architecture.relu_last and architecture.sizes[0] >= 200
        )

    def _states(self, start: Tensor, *layers: Tensor) -> Tensor:
        return _Solve.apply(self, start, *layers)

    def pull_back(self, cotangent: Tensor) -> list[Tensor]:
        """The gradients of the last ``solve``, for its start and then its layers."""
        if self.keeps_path:
            self.path[:, : self.steps + 1, :-1] = cotangent
            cotangent = cotangent[:, -1:]
        self.state[:, :-1] = cotangent.mT
        self._run(self._backward)
        found = [self.state[:, :-1].mT, *(gradient[:, :-1] for gradient in self.gradients)]
        return [gradient.to(self.state.dtype, copy=True) for gradient in found]

    def _plan(self, evaluations: list[int]) -> None:
        super()._plan(evaluations)
        if self.compresses:
            basis = np.zeros(self.basis.shape)
            for trial, count in enumerate(evaluations):
                basis[trial, : basis_size(count), :count] = smooth_basis(count)
            self.basis.copy_(torch.from_numpy(basis))

    def _allocate(self, capacity: int) -> None:
        super()._allocate(capacity)
        self.deltas = [
            self._per_step(size + 1, self.compresses and index == 1)
            for index, size in enumerate(self.architecture.sizes)
        ]
        self.deltas_at = list(zip(*self.deltas, strict=True))
        self.basis = self.layers[0].new_zeros(self.trials, basis_size(capacity), capacity)

    def _backward(self) -> None:
        architecture, last = self.architecture, len(self.layers) - 1
        combined, adjoints = self.scratch.view(self.trials, 1, -1), self.ring.zero_().flatten(2)
        for gradient in self.gradients:
            gradient.zero_()
        for step in reversed(range(self.steps)):
            values, deltas = self.activations_at[step], self.deltas_at[step]
            self.slots[step % MEMORY].copy_(self.state)
            torch.bmm(self.weights[1, step], adjoints, out=combined)
            deltas[-1].copy_(self.scratch)
            for index, layer in reversed(list(enumerate(self._layers_at(step)))):
                delta, value, gradient = deltas[index + 1], values[index], self.gradients[index]
                if index < last or architecture.relu_last:
                    _through_relu(delta, values[index + 1], 0, grad_input=delta)
                if self.skips_idle_units:
                    (busy,) = values[index + 1][0].amax(1).nonzero(as_tuple=True)
                    layer, delta = layer.index_select(1, busy), delta.index_select(1, busy)
                torch.bmm(layer.mT, delta, out=deltas[index])
                if architecture.sine and index == last:
                    gradient.addcmul_(torch.bmm(delta, value.mT), self.sines[step])
                elif not self.compresses:
                    gradient.baddbmm_(delta, value.mT)
            self.state.add_(deltas[0])
            if self.keeps_path:
                self.state.add_(self.path[:, step, :, None])
        if self.compresses:
            delta = self._coefficients(self.deltas[1])
            value = self._coefficients(self.activations[0])
            torch.bmm(delta, value.mT, out=self.gradients[0])

    def _coefficients(self, store: Tensor) -> Tensor:
        """``store`` in the smooth basis of the steps: trials by coordinates by (basis and rows)."""
        basis = self.basis[:, : basis_size(self.steps), : self.steps]
        projected = torch.bmm(basis, store[: self.steps].transpose(0, 1).flatten(2))
        return projected.unflatten(2, (-1, self.rows)).transpose(1, 2).flatten(2)


class _Solve(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, integrator: DifferentiableIntegrator, start: Tensor, *layers: Tensor
    ) -> Tensor:
        ctx.integrator = integrator
        return integrator.solve(start, *layers)

    @staticmethod
    def backward(ctx: Any, *cotangents: Tensor) -> tuple[Tensor | None, ...]:
        return None, *ctx.integrator.pull_back(*cotangents)


def _on_polygon(nodes: Tensor, states: Tensor, times: Tensor) -> Tensor:
    after = torch.searchsorted(nodes, times[..., 0].contiguous()).clamp_(min=1)[..., None]
    early, late = (nodes[..., None].take_along_dim(index, 1) for index in (after - 1, after))
    first, second = (states.take_along_dim(index, 1) for index in (after - 1, after))
    return first + (times - early) / (late - early) * (second - first)
