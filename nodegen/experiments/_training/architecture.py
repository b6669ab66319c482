"""What the integrator and the trainer need to know of a model."""

from dataclasses import dataclass
from itertools import pairwise

import torch


@dataclass(frozen=True)
class Architecture:
    """A neural ODE whose field is a stack of dense layers, with ReLU between them.

    A layer is kept as one matrix, outputs by inputs + 1, with the bias as its last column.
    """

    #: The sizes of the field's layers, from the state back to the state.
    sizes: tuple[int, ...]
    #: Whether ReLU follows the last layer too.
    relu_last: bool = False
    #: Whether sin(t) multiplies the input of the last layer.
    sine: bool = False
    #: The numbers of inputs and outputs, if linear layers stand before and after the ODE.
    ends: tuple[int, int] | None = None
    #: For a model of one curve t -> z(t), its z(0). Otherwise the model is a map x -> z(horizon).
    curve_start: tuple[float, ...] | None = None
    horizon: float = 1.0
    #: The solver's times are horizon * u ** grading for evenly spaced u.
    grading: float = 1.0
    #: Gradients need a finer grid than states do, as ReLU's derivative jumps along the way.
    fewest_evaluations: int = 1
    #: Whether one trial's matrix products are large enough to fill a core, so it trains alone.
    wide: bool = False
    dtype: torch.dtype = torch.float32

    @property
    def layer_sizes(self) -> list[tuple[int, int]]:
        """Inputs and outputs of every layer: the encoder, the field's layers, the decoder."""
        sizes = (self.ends[0], *self.sizes, self.ends[1]) if self.ends else self.sizes
        return list(pairwise(sizes))

    @property
    def weights(self) -> int:
        """How many weights it has, without the biases."""
        return sum(inputs * outputs for inputs, outputs in self.layer_sizes)

    def states(self, rows: int) -> int:
        """How many states are solved for this many rows. A curve is one, whatever its times."""
        return rows if self.curve_start is None else 1

    def initial_states(self, inputs: torch.Tensor) -> torch.Tensor:
        """z(0), trials by rows by dimension. A curve has one row, whatever its times."""
        if self.curve_start is None:
            return inputs
        return inputs.new_tensor(self.curve_start).expand(len(inputs), 1, -1)

    @property
    def field(self) -> slice:
        """Where the field's layers stand among all layers."""
        return slice(1, -1) if self.ends else slice(None)
