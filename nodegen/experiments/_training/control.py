"""Choose each trial's number of evaluations, and the precision, from its measured error.

Training changes the field, and learns to exploit a grid that is too coarse, so no fixed choice is
safe. A check solves a few rows again on a grid twice as fine. It runs at every epoch while the
flow changes quickly, and at least every eighth while it does not.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from nodegen.experiments._training.architecture import Architecture
from nodegen.experiments._training.graphs import Graphs
from nodegen.experiments._training.integrator import Integrator

# Relative errors. Those of the grid and of rounding are independent, and add up to about 1e-3.
GRID_AIM, GRID_LIMIT, ROUNDING_LIMIT = 6e-4, 8e-4, 1.1e-3
#: How fast the grid's error falls with the evaluations. ReLU's kinks keep it below Adams's order.
ORDER = 2.5
MOST_EVALUATIONS = 512
#: A trial is stopped before one solve of all its rows computes more activations than this.
MOST_ACTIVATIONS = 2**30
LONGEST_WAIT = 8
MOST_CHECKED_ROWS = 64
#: A field that needs more evaluations than this is erratic, and is checked at every epoch.
STIFF = 40
#: A change by this factor in how far the flow moves its states calls for a check at once.
DRIFT = 1.3
#: So does a change of the weights by this share of their length.
WEIGHT_DRIFT = 0.15

Mask = NDArray[np.bool_]
Counts = NDArray[np.int64]


def trial_lengths(states: Tensor) -> Tensor:
    """The Euclidean length of all of each trial's numbers together."""
    return torch.linalg.vector_norm(states.flatten(1), dim=1)


def spread_rows(inputs: Tensor, count: int) -> Tensor:
    """The indices of ``count`` rows of each trial, evenly spread up to the largest input."""
    rows = inputs.shape[1]
    count = min(count, rows)
    ranks = torch.arange(1, count + 1, device=inputs.device) * rows // count - 1
    return torch.linalg.vector_norm(inputs, dim=2).argsort(dim=1, stable=True)[:, ranks, None]


@cache
def _has_fast_bfloat16() -> bool:
    # Colab keeps its own torch, which may be too old to say.
    features: dict[str, bool] = getattr(torch.cpu, "get_capabilities", dict)()
    return bool(features.get("avx512_bf16") or features.get("amx_bf16"))


def bfloat16_pays(architecture: Architecture, inputs: Tensor) -> bool:
    """Whether bfloat16 products are faster here. Without the instructions they are far slower."""
    large = inputs.shape[1] * max(architecture.sizes) ** 2 >= 2e6
    return architecture.wide and large and inputs.is_cpu and _has_fast_bfloat16()


class ErrorControl:
    """The solver's settings for one stack of trials, kept in step with their weights."""

    def __init__(self, architecture: Architecture, inputs: Tensor, graphs: Graphs | None) -> None:
        trials, rows, _ = inputs.shape
        self.architecture = architecture
        self.evaluations: Counts = np.full(trials, architecture.fewest_evaluations)
        activations = architecture.states(rows) * sum(architecture.sizes)
        self.most = min(MOST_EVALUATIONS, MOST_ACTIVATIONS // activations)
        self.products = inputs.dtype
        #: The largest relative error that a check has let pass.
        self.largest_error = np.zeros(trials)
        #: Trials that have failed. They are no longer checked.
        self.stopped: Mask = np.zeros(trials, bool)
        self._epoch = -1
        self._wait = np.ones(trials, int)
        self._just_checked: Mask = np.zeros(trials, bool)
        self._moved = np.full(trials, np.nan)
        self._checked_weights = inputs.new_zeros(trials, 1)
        # A narrow field's check costs its launches and not its rows, so it can afford more.
        fewest_rows = 12 if architecture.wide else 32
        self._rows = spread_rows(inputs, min(max(rows // 16, fewest_rows), MOST_CHECKED_ROWS))
        sample = inputs.take_along_dim(self._rows, 1)
        self._probe = Integrator(architecture, sample, graphs=graphs)
        fast = bfloat16_pays(architecture, inputs)
        self._rounded_probe = Integrator(architecture, sample, torch.bfloat16) if fast else None

    def stop(self, trials: Mask) -> None:
        """Spend no more work on these trials."""
        self.stopped |= trials
        self.evaluations[trials] = 1

    def before_epoch(self, inputs: Tensor, layers: Sequence[Tensor]) -> None:
        """Check the trials whose turn has come."""
        self._epoch += 1
        self._just_checked[:] = False
        weights = torch.cat([layer.detach().flatten(1) for layer in layers], 1)
        change = trial_lengths(weights - self._checked_weights)
        changed = change > WEIGHT_DRIFT * trial_lengths(weights)
        # Waits are powers of two, so the trials of a stack tend to share their checks.
        due = (self._epoch % self._wait == 0) | changed.numpy(force=True)
        due |= self.evaluations > STIFF
        if due.any():
            chosen = changed.new_tensor(due)[:, None]
            self._checked_weights = torch.where(chosen, weights, self._checked_weights)
        self._check(inputs, layers, due)

    def must_repeat(self, inputs: Tensor, layers: Sequence[Tensor], moved: NDArray) -> bool:
        """Whether the epoch's solve, which moved the states by ``moved``, was too rough."""
        drifted = ~((moved <= DRIFT * self._moved) & (self._moved <= DRIFT * moved))
        repeat = self._check(inputs, layers, drifted & ~self._just_checked)
        self._wait[drifted] = 1
        self._moved = np.where(self._just_checked, moved, self._moved)
        return repeat

    @torch.no_grad()
    def _check(self, inputs: Tensor, layers: Sequence[Tensor], due: Mask) -> bool:
        """Revise the settings of the trials that are ``due``; say if any were too rough."""
        due = due & ~self.stopped
        if not due.any():
            return False
        sample = inputs.take_along_dim(self._rows, 1)
        before, rounded_before = self.evaluations.copy(), self.products != inputs.dtype
        coarse, fine, errors = self.refine(self._probe, sample, layers, due)
        refined = self.evaluations > before
        self._just_checked |= due
        self._wait[due] = np.where(refined, self._wait // 2, 2 * self._wait)[due]
        self._wait.clip(1, LONGEST_WAIT, out=self._wait)

        fewer = np.maximum(self._suggested(errors), self.evaluations * 3 // 4)
        spare = due & ~refined & ~self.stopped & (fewer < self.evaluations)
        if spare.any():
            rough = self._probe(sample, layers, np.where(spare, fewer, 1))
            spare &= self._errors(rough, fine, sample) <= GRID_AIM
            self.evaluations[spare] = fewer[spare]
            coarse = torch.where(coarse.new_tensor(spare).bool()[:, None, None], rough, coarse)

        if self._rounded_probe:
            rounded = self._rounded_probe(sample, layers, self.evaluations)
            close = (self._errors(rounded, coarse, sample) <= ROUNDING_LIMIT).all()
            coarse, self.products = (rounded, torch.bfloat16) if close else (coarse, inputs.dtype)
        passed = due & ~self.stopped
        found = relative_errors(coarse, fine)
        self.largest_error[passed] = np.maximum(self.largest_error, found)[passed]
        return bool(refined.any()) or (rounded_before and self.products == inputs.dtype)

    def refine(
        self, probe: Integrator, sample: Tensor, layers: Sequence[Tensor], due: Mask
    ) -> tuple[Tensor, Tensor, NDArray]:
        """Add evaluations until the trials that are ``due`` pass on ``sample``, or stop them.

        Returns:
            The states, those from a grid twice as fine, and the errors that were judged.
        """
        while True:
            counts = np.where(due, self.evaluations, 1)
            coarse, fine = (probe(sample, layers, n) for n in (counts, 2 * counts + 2))
            errors = self._errors(coarse, fine, sample)
            rough = due & ~self.stopped & ~(errors <= GRID_LIMIT)
            self.stop(rough & (counts >= self.most))
            rough &= ~self.stopped
            if not rough.any():
                return coarse, fine, errors
            more = np.clip(self._suggested(errors), counts + 1, 2 * counts + 1)
            self.evaluations[rough] = np.minimum(more, self.most)[rough]

    def _suggested(self, errors: NDArray) -> Counts:
        """The evaluations that should bring the errors to the aim."""
        wanted = self.evaluations * (np.fmin(errors, 1) / GRID_AIM) ** (1 / ORDER)
        wanted = np.maximum(wanted, self.architecture.fewest_evaluations)
        # Few different counts mean few schemes to derive, and few CUDA graphs to record.
        unit = 2 ** np.maximum(np.floor(np.log2(wanted)) - 4, 0)
        return (np.ceil(wanted / unit) * unit).astype(int)

    def _errors(self, states: Tensor, reference: Tensor, sample: Tensor) -> NDArray:
        # Where the flow barely moves, the loss and its gradient hang on that small motion, so the
        # error must be small against it too: about 1e-2 of it.
        size = trial_lengths(reference)
        moved = trial_lengths(reference - self.architecture.initial_states(sample))
        scale = torch.clamp(15 * moved, size / 100, size)
        # Lengths overflow before states do, and nothing is small against an infinite one.
        errors = torch.where(size.isfinite(), trial_lengths(states - reference) / scale, torch.inf)
        return errors.numpy(force=True)


def relative_errors(states: Tensor, reference: Tensor) -> NDArray:
    """Each trial's error, relative to the length of its ``reference``."""
    return (trial_lengths(states - reference) / trial_lengths(reference)).numpy(force=True)
