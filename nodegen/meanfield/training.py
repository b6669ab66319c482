"""Following the flow in time, with steps of controlled error."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from nodegen._core.errors import InputError
from nodegen._core.validation import Number, Several
from nodegen.meanfield import chebyshev
from nodegen.meanfield.data import finite_array
from nodegen.meanfield.flow import Flow
from nodegen.meanfield.history import Snapshot, tabulate
from nodegen.meanfield.network import BETA, Network, stack
from nodegen.meanfield.progress import Report, evaluations_until, part_of

TOLERANCE = Number(1e-10, 0.01)
MOST_EVALUATIONS = 100_000
#: A sweep's smallest beta can be far stiffer than the rest, and must not cost it the other runs.
MOST_SWEEP_EVALUATIONS = 10**7
MOST_STAGES = 200
#: Parameters of the runs that a sweep trains together. The solver holds about twenty copies.
STACKED_PARAMETERS = 2**21


@dataclass(frozen=True, eq=False)
class Training:
    """A network, or a stack of them, at the recorded times. The first time is 0."""

    x: Tensor
    times: np.ndarray
    networks: list[Network]
    #: The loss at each time, (times,) or (times, runs).
    loss: Tensor
    #: The loss at the start and after every step of the solver.
    step_losses: Tensor
    #: The log density ratio to the standard Gaussian at each particle, (times, L, M) and
    #: (times, K), with the runs after the times. It assumes a standard Gaussian start.
    encoder_log_ratio: Tensor
    head_log_ratio: Tensor

    def table(self) -> pd.DataFrame:
        """One row for each run and time.

        The columns are ``run``, ``alpha``, ``beta``, ``time`` and ``loss``; ``least_eigenvalue``
        of G and ``head_eigenvalue``, the least of G2; ``drift``, the relative change of G in
        Frobenius norm; ``shift``, the root mean square length of z_L - x; ``distance``, a bound
        on how far either law has moved in W2, at any depth; ``encoder_kl`` and ``head_kl``. The
        last two are means over the particles, so with few particles they can be negative.
        """
        series = self.loss, self.encoder_log_ratio, self.head_log_ratio
        snapshots = map(Snapshot, self.times, self.networks, *series)
        return tabulate(self.networks[0], self.x, snapshots)


@dataclass
class _Solver:
    flow: Flow
    tolerance: float
    most_evaluations: int
    progress: Report | None
    #: The loss at the start and after every step so far.
    step_losses: list[Tensor] = field(default_factory=list)

    def follow(self, times: Any) -> Iterator[Snapshot]:
        """The flow at time 0, and at each of ``times`` in order."""
        flow, tolerance = self.flow, TOLERANCE.checked("tolerance", self.tolerance)
        stops = np.union1d(finite_array(times, "times"), [0]).tolist()
        if stops[0] < 0:
            raise InputError(f"times must be at least 0, but one is {stops[0]:g}.")
        point = flow.at(torch.zeros_like(flow.metric))
        stiffness = max(float(point.stiffness.max()), 1.0)
        time, step, work, share = 0.0, math.sqrt(tolerance) / stiffness, 0, 0.0
        self.step_losses.append(point.loss)
        for stop in stops:
            while time < stop:
                longest = chebyshev.longest_step(MOST_STAGES, stiffness)
                if work + (stops[-1] - time) / longest * MOST_STAGES > self.most_evaluations:
                    raise InputError(
                        f"The flow is too stiff at T = {time:.3g} to reach {stops[-1]:g} in "
                        f"{self.most_evaluations:,} evaluations. Stop earlier, or lower "
                        "alpha / beta."
                    )
                taken = min(step, longest, stop - time)
                stages = chebyshev.stages_for(taken, stiffness)
                new, report = flow.attempt(point, taken, stages)
                error, rise, new_stiffness = report.tolist()
                work += stages
                factor = 0.85 * (tolerance / max(error, 1e-300)) ** (1 / 3)
                if not (error <= tolerance and rise <= 0):
                    step = taken * (min(factor, 0.5) if factor > 0.1 else 0.1)
                    continue
                time = stop if taken == stop - time else time + taken
                point, stiffness = new, max(new_stiffness, 1.0)
                self.step_losses.append(point.loss)
                step = min(taken * factor, 4 * step, longest)
                if self.progress:
                    end, now = (
                        evaluations_until(t, stiffness, tolerance) for t in (stops[-1], time)
                    )
                    share = max(share, work / (work + (end - now)))
                    self.progress(share)
            yield Snapshot(
                stop, flow.network(point.state), point.loss, *flow.log_ratios(point.state)
            )


@torch.no_grad()
def train(
    network: Network,
    x: Any,
    y: Any,
    times: Any,
    *,
    tolerance: float = 1e-5,
    progress: Report | None = None,
) -> Training:
    """Follow the gradient flow of encoder and head. The given network is left as it was.

    A step that is too inaccurate, or that raises the loss beyond rounding, is taken again at a
    smaller size. Stacked runs share their steps. The host waits for the device once a step.

    Args:
        network: The start: one network, or a ``stack``.
        x: Distinct unit inputs, (n, d), or one set for each run.
        y: Labels in [-1, 1], one for each input.
        times: The time T = beta^2 t / n at which to stop, or several times to record.
        tolerance: The error allowed in one step, relative to how far the particles have moved.
        progress: Called with the share of the work that is done.
    """
    solver = _Solver(Flow(network, x, y), tolerance, MOST_EVALUATIONS, progress)
    stops, networks, *series = zip(*solver.follow(times), strict=True)
    loss, encoder_ratio, head_ratio = map(torch.stack, series)
    losses = torch.stack(solver.step_losses)
    return Training(
        solver.flow.x, np.array(stops), list(networks), loss, losses, encoder_ratio, head_ratio
    )


@torch.no_grad()
def beta_sweep(
    network: Network,
    betas: Sequence[float],
    x: Any,
    y: Any,
    times: Any,
    *,
    tolerance: float = 1e-5,
    progress: Report | None = None,
) -> pd.DataFrame:
    """``Training.table`` for one start under each of ``betas``, which are its runs.

    Only small networks are stacked, and none is kept once it has been measured. So memory grows
    neither with the betas nor with the times. The other arguments are those of ``train``.
    """
    betas, tables = Several(BETA).checked("betas", betas), []
    together = max(STACKED_PARAMETERS // (network.encoder.numel() + network.head.numel()), 1)
    for first in range(0, len(betas), together):
        group = betas[first : first + together]
        runs = stack(network.with_scales(alpha=float(network.alpha), beta=beta) for beta in group)
        report = part_of(progress, first, len(group), len(betas))
        solver = _Solver(Flow(runs, x, y), tolerance, MOST_SWEEP_EVALUATIONS, report)
        table = tabulate(runs, solver.flow.x, solver.follow(times))
        tables.append(table.assign(run=table.run + first))
    return pd.concat(tables, ignore_index=True)
