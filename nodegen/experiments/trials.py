"""Run one stack of trials, from their seeds to their rows of the results."""

import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Generator, Tensor

from nodegen._core.devices import choose_device, one_thread
from nodegen._core.errors import InputError
from nodegen.experiments import _cluster, costs
from nodegen.experiments._training import norms
from nodegen.experiments._training.architecture import Architecture
from nodegen.experiments._training.models import NeuralODE, Rows
from nodegen.experiments._training.trainer import FINAL_CHECK_ROWS, OVERFLOW, Stack

Record = dict[str, Any]

#: A stack draws its second test sets a few trials at a time, with about this many rows in all.
LARGE_ROWS_AT_ONCE = 2**20
# A Dask worker may run several jobs in threads, but a process can capture one graph at a time.
_GPU = threading.Lock()


@dataclass(frozen=True)
class Setting:
    """All that the trials of one stack have in common."""

    architecture: Architecture
    #: Draws this many rows of inputs and targets.
    sample: Callable[[int, Generator], Rows]
    rows: int
    test_rows: int
    epochs: int
    learning_rate: float
    penalty: norms.Penalty = norms.solution_bound


class Trial(NamedTuple):
    """What sets a trial apart within its stack."""

    #: The penalty's weight λ.
    strength: float
    seed: int


@dataclass(frozen=True, slots=True)
class Job:
    """Trials that train as one stack. It is what a worker receives."""

    setting: Setting
    trials: tuple[Trial, ...]
    device: str
    large_test_rows: int
    keep_models: bool
    keep_losses: bool
    #: The part that it is of the job that was sent, if that had to be split.
    span: tuple[float, float] = (0.0, 1.0)

    @property
    def costs(self) -> tuple[float, float, float]:
        """Its training and its tests, for one evaluation in each solve, and then its norms."""
        setting, architecture, trials = self.setting, self.setting.architecture, len(self.trials)
        own = setting.rows + setting.test_rows
        tested = own + self.large_test_rows + 3 * min(own, FINAL_CHECK_ROWS)
        return (
            setting.epochs * costs.of_epoch(architecture, trials, setting.rows),
            trials * costs.of_rows(architecture, tested),
            costs.of_norms(architecture, trials),
        )

    def report(self, share: float) -> None:
        """Tell whoever sent it what share of it is done."""
        _cluster.report(self.span[0] + share * (self.span[1] - self.span[0]))


def _draw(setting: Setting, generator: Generator) -> list[Tensor]:
    """Rows and layers, from the same random numbers as ``manual_seed`` and ``nn.Linear`` give."""
    rows = [*setting.sample(setting.rows, generator), *setting.sample(setting.test_rows, generator)]
    layers = []
    for inputs, outputs in setting.architecture.layer_sizes:
        limit = inputs**-0.5
        weight, bias = (
            torch.empty(outputs, columns, dtype=torch.float32, device="cpu").uniform_(
                -limit, limit, generator=generator
            )
            for columns in (inputs, 1)
        )
        layers.append(torch.cat([weight, bias], 1))
    return [*rows, *layers]


def _stacked(job: Job, drawn: Iterable[Sequence[Tensor]]) -> list[Tensor]:
    dtype = job.setting.architecture.dtype
    return [torch.stack(tensors).to(job.device, dtype) for tensors in zip(*drawn, strict=True)]


def _run_stack(job: Job) -> list[Record]:
    generators = [Generator().manual_seed(trial.seed) for trial in job.trials]
    x, y, x_test, y_test, *layers = _stacked(job, (_draw(job.setting, g) for g in generators))
    with closing(Stack(job.setting.architecture, layers, x, y)) as stack:
        return _train_and_test(job, stack, (x_test, y_test), generators)


def _train_and_test(
    job: Job, stack: Stack, test: Rows, generators: list[Generator]
) -> list[Record]:
    setting, architecture, x, y = job.setting, stack.architecture, stack.x, stack.y
    training, tests, afterwards = job.costs
    meter = costs.Meter(training + tests, afterwards, stack.control.evaluations.max, job.report)
    strengths = x.new_tensor([trial.strength for trial in job.trials], dtype=torch.float64)
    losses = stack.train(
        setting.epochs, setting.learning_rate, setting.penalty, strengths, meter.stage(training)
    )
    solver_error = stack.settle(torch.cat([x, test[0]], 1))

    def loss(x: Tensor, y: Tensor, trials: slice = slice(None)) -> np.ndarray:
        cost = len(x) * costs.of_rows(architecture, x.shape[1])
        return stack.loss(x, y, trials, meter.stage(cost))

    def large_loss(trials: slice) -> np.ndarray:
        drawn = (setting.sample(job.large_test_rows, generator) for generator in generators[trials])
        x_large, y_large = _stacked(job, drawn)
        return loss(x_large, y_large, trials)

    train_loss, test_loss = loss(x, y), loss(*test)
    measured = {"train_loss": train_loss, "test_loss": test_loss}
    with np.errstate(invalid="ignore"):
        measured["gap"] = test_loss - train_loss
        if job.large_test_rows:
            step = max(LARGE_ROWS_AT_ONCE // job.large_test_rows, 1)
            # Small results that were kept would pin the freed rows' memory between them.
            large = np.empty(len(x))
            for first in range(0, len(x), step):
                large[first : first + step] = large_loss(slice(first, first + step))
            measured |= {"large_test_loss": large, "large_gap": large - train_loss}
    finite = np.asarray(np.isfinite(list(measured.values())).all(0))
    stack.record_failures(~finite, f"After training, {OVERFLOW}.")
    measured["solver_error"] = solver_error
    columns: dict[str, Any] = {
        name: np.where(stack.control.stopped, np.nan, values.astype(float))
        for name, values in measured.items()
    }
    columns |= {
        "training_solver_error": stack.control.largest_error,
        "evaluations": np.where(stack.control.stopped, 0, stack.control.evaluations),
        **_norms(stack),
        "diverged": stack.control.stopped,
        "failure": stack.failures,
        "device": [job.device] * len(x),
    }
    if job.keep_losses:
        columns["losses"] = losses
    if job.keep_models:
        columns["model"] = [
            NeuralODE(
                architecture,
                _of_trial(trial, *stack.layers),
                (_of_trial(trial, x, y), _of_trial(trial, *test)),
                int(stack.control.evaluations[trial]),
                stack.control.products,
            )
            for trial in range(len(x))
        ]
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _of_trial(trial: int, *stacked: Tensor) -> Any:
    return tuple(tensor[trial].detach().to("cpu", copy=True) for tensor in stacked)


@torch.no_grad()
def _norms(stack: Stack) -> dict[str, np.ndarray]:
    weights, biases = norms.weight_norms(stack.field).double(), norms.bias_norms(stack.field)
    horizon = stack.architecture.horizon
    found = {
        "weight_norm": weights.amax(1),
        "last_weight_norm": weights[:, -1],
        "bias_norm": biases.amax(1).double(),
        "lipschitz": weights.prod(1),
        "log_solution_bound": norms.log_bound_from_norms(weights, biases, stack.radius(), horizon),
    }
    return {name: values.numpy(force=True) for name, values in found.items()}


def run_job(job: Job) -> list[Record]:
    """One record for each of the job's trials, on the device that this machine chooses."""
    job = replace(job, device=choose_device(job.device).type)
    with _GPU if job.device == "cuda" else nullcontext(), one_thread():
        return _run_in_parts(job)


def _run_in_parts(job: Job) -> list[Record]:
    """A stack too large for the GPU is run in halves."""
    try:
        return _run_stack(job)
    except torch.OutOfMemoryError:
        pass
    # Outside the handler, whose traceback would keep the failed stack's memory.
    if len(job.trials) == 1:
        raise InputError(
            "A trial does not fit in the GPU's free memory. Use smaller sizes, or device cpu."
        )
    half, (start, end) = len(job.trials) // 2, job.span
    middle = (start + end) / 2
    return [
        *_run_in_parts(replace(job, trials=job.trials[:half], span=(start, middle))),
        *_run_in_parts(replace(job, trials=job.trials[half:], span=(middle, end))),
    ]
