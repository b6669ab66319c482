"""A neural ODE for a map: the inputs start a flow, and a linear layer reads its end."""

import copy

import numpy as np
import torch
from torch import Tensor, nn

from nodegen._core.devices import ignore_driver_warning, one_thread
from nodegen._core.progress import ProgressCallback, silent
from nodegen.tables._fitting.choice import (
    Predictor,
    centre_and_scale,
    change_with_doubt,
    robust_spread,
)

EXTRA_STATES = 8
HIDDEN_UNITS = 64
BEND = 3
#: Values are clipped this many spreads from a robust line, so that a -999 cannot set the scale.
WILD = 10
BATCH = 256
#: A batch of a wide table has fewer rows, and about this many values.
BATCH_VALUES = 24_576
UPDATES = 3000
UPDATES_PER_LOOK = 20
#: Training stops after this many looks at the validation rows with no gain.
PATIENCE = 60
ROWS_AT_ONCE = 20_000
RATE = 0.02
#: The weight decay is this over the number of rows, as a fixed prior's would be.
DECAY_ROWS = 100
#: The tolerance for ``solver_error``, and the most steps.
TRAINING_SOLVER = (1e-2, 8)
FINAL_SOLVER = (1e-4, 64)
FEWEST_FINAL_STEPS = 4


class FlowMap(nn.Module):
    """``x -> decode(z(1))``, where ``z' = field(z)`` and z(0) is the scaled x, padded with zeros.

    It takes ``steps`` equal steps of the classical Runge-Kutta method, so it treats each row alone.
    """

    x_centre: Tensor
    x_scale: Tensor
    y_centre: Tensor
    y_scale: Tensor

    def __init__(self, x: np.ndarray, y: np.ndarray) -> None:
        super().__init__()
        names = ("x_centre", "x_scale", "y_centre", "y_scale")
        for name, values in zip(names, (*centre_and_scale(x), *centre_and_scale(y)), strict=True):
            self.register_buffer(name, torch.tensor(values))
        self.extra = max(EXTRA_STATES, y.shape[1])
        states = x.shape[1] + self.extra
        self.hidden, self.output = nn.Linear(states, HIDDEN_UNITS), nn.Linear(HIDDEN_UNITS, states)
        self.decode = nn.Linear(states, y.shape[1])
        self.steps = 1
        # With few inputs, torch's small first weights take long to learn anything that wiggles.
        nn.init.normal_(self.hidden.weight[:, : x.shape[1]], std=BEND / x.shape[1])
        nn.init.normal_(self.hidden.bias, std=BEND / x.shape[1])

    def field(self, z: Tensor) -> Tensor:
        return self.output(nn.functional.silu(self.hidden(z)))

    def encode(self, x: Tensor) -> Tensor:
        scaled = ((x - self.x_centre) / self.x_scale).to(self.decode.weight.dtype)
        return nn.functional.pad(scaled, (0, self.extra))

    def flow(self, z: Tensor, steps: int, jitter: bool = False) -> Tensor:
        """z(1). With ``jitter``, the steps differ in length at random."""
        lengths = [1 + float(torch.rand(())) if jitter else 1 for _ in range(steps)]
        for h in (length / sum(lengths) for length in lengths):
            k1 = self.field(z)
            k2 = self.field(z.add(k1, alpha=h / 2))
            k3 = self.field(z.add(k2, alpha=h / 2))
            k4 = self.field(z.add(k3, alpha=h))
            z = z.add((k1 + k4).add(k2 + k3, alpha=2), alpha=h / 6)
        return z

    def forward(self, x: Tensor) -> Tensor:
        return self.y_centre + self.y_scale * self.decode(self.flow(self.encode(x), self.steps))

    @torch.no_grad()
    def predict(self, x: np.ndarray) -> np.ndarray:
        return torch.cat([self(part) for part in torch.tensor(x).split(ROWS_AT_ONCE)]).numpy()

    @torch.no_grad()
    def solver_error(self, z0: Tensor) -> float:
        """How far twice as many steps move the scaled predictions, on average."""
        coarse, fine = (self.decode(self.flow(z0, k * self.steps)) for k in (1, 2))
        return float((coarse - fine).abs().mean())

    def refine(self, z0: Tensor, tolerance: float, most_steps: int) -> None:
        while self.steps < most_steps and self.solver_error(z0) > tolerance:
            self.steps *= 2


@torch.no_grad()
def _start_linear(model: FlowMap, z0: Tensor, targets: Tensor) -> None:
    """Start as a ridge regression, so that a flow is kept only where it does better."""
    gram = z0.T.double() @ z0.double() + torch.eye(z0.shape[1])
    weights = torch.linalg.solve(gram, z0.T.double() @ targets.double()).T
    model.decode.weight[:, : -model.extra] = weights[:, : -model.extra]
    for still in (model.decode.bias, model.output.weight, model.output.bias):
        still.zero_()


def _train(
    model: FlowMap, z0: Tensor, targets: Tensor, validators: Tensor, progress: ProgressCallback
) -> None:
    """Adam on the mean distance, keeping the weights that do best on the validation rows."""
    validation, training = (validators >= 0).nonzero()[:, 0], (validators < 0).nonzero()[:, 0]
    _, subjects, sizes = validators[validation].unique(return_inverse=True, return_counts=True)

    def losses(rows: Tensor, steps: int, jitter: bool = False) -> Tensor:
        return (model.decode(model.flow(z0[rows], steps, jitter)) - targets[rows]).norm(dim=1)

    @torch.no_grad()
    def score() -> float:
        """The change in validation loss since the start, plus what luck could explain."""
        change = losses(validation, 2 * model.steps) - linear_losses
        return float(change_with_doubt((subjects.bincount(change) / sizes).numpy()))

    linear_losses = losses(validation, 1).detach()
    decay = min(DECAY_ROWS / len(training), 1)
    optimiser = torch.optim.AdamW(model.parameters(), RATE, weight_decay=decay, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, RATE, UPDATES, pct_start=0.1)
    least, best_look, best = 0.0, 0, copy.deepcopy(model.state_dict())
    batch = min(BATCH, BATCH_VALUES // z0.shape[1])
    looks = UPDATES // UPDATES_PER_LOOK
    for look in range(1, looks + 1):
        # On a fixed coarse grid, training exploits the solver's errors, and the model is no ODE.
        for rows in training[torch.randint(len(training), (UPDATES_PER_LOOK, batch))]:
            optimiser.zero_grad()
            losses(rows, model.steps, jitter=True).mean().backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1)
            optimiser.step()
            schedule.step()
        model.refine(z0[:BATCH], *TRAINING_SOLVER)
        if (now := score()) < least:
            least, best_look, best = now, look, copy.deepcopy(model.state_dict())
        if look == best_look + PATIENCE:
            break
        progress(look / looks)
    model.load_state_dict(best)
    model.steps = FEWEST_FINAL_STEPS
    model.refine(z0[: 8 * BATCH], *FINAL_SOLVER)


def fit_flow(
    x: np.ndarray,
    y: np.ndarray,
    line: Predictor,
    validators: np.ndarray,
    seed: int = 0,
    progress: ProgressCallback = silent,
) -> FlowMap | None:
    """A flow from ``x`` to ``y``, or None if none clearly beats its linear start.

    Args:
        x: The inputs, with one row for an observation.
        y: The values.
        line: A robust fit. Values that lie wildly far from it are drawn in.
        validators: A code for the subject of each validation row, and -1 for a row that trains.
        seed: Seeds the first weights and the batches.
        progress: Called with the share of the work that is done.
    """
    expected = line(x)
    reach = WILD * np.maximum(robust_spread(y - expected), robust_spread(y))
    y = y.clip(expected - reach, expected + reach)
    ignore_driver_warning()
    with torch.random.fork_rng([]), torch.enable_grad(), one_thread():
        torch.default_generator.manual_seed(seed)
        model, trains = FlowMap(x, y), torch.tensor(validators < 0)
        z0 = model.encode(torch.tensor(x))
        targets = ((torch.tensor(y) - model.y_centre) / model.y_scale).to(z0.dtype)
        _start_linear(model, z0[trains], targets[trains])
        _train(model, z0, targets, torch.tensor(validators), progress)
    return model.double().eval() if model.output.weight.any() else None
