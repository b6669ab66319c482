"""Certificates for forecasts, from held-out trajectories. Each trajectory gives one loss."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from torch import Tensor

from nodegen._core.arrays import as_outcomes, as_rows, squeezed
from nodegen._core.errors import InputError
from nodegen._core.formatting import number
from nodegen._core.losses import lengths
from nodegen._core.progress import ProgressCallback
from nodegen._core.validation import CAP, DELTA, Text
from nodegen.certificates import _inputs, _repeats
from nodegen.certificates._models.door import Fingerprint, Model, copies
from nodegen.certificates._models.fields import Start, take_in_field
from nodegen.certificates._models.running import preserved
from nodegen.certificates._solving.accurate import Problem, solve
from nodegen.certificates._solving.own_solver import Solver
from nodegen.certificates.losses import Errors, best_constant
from nodegen.certificates.results import Certificate, certificate_from, held_out_bounds

MOST_TRAJECTORIES = 100_000
#: By default, odeint must be within this share of the loss cap of a checked solution.
ODEINT_AGREEMENT = 0.01
#: How the losses at a trajectory's times become one, and the words for that.
OVER_TIME: dict[str, tuple[Callable[[np.ndarray], Any], str]] = {
    "mean": (np.mean, "averaged over all its times, the first included"),
    "max": (np.max, "at the time when it errs most"),
    "last": (lambda losses: losses[-1], "at its last time"),
}
ASSUMPTIONS = (
    "The trajectories, with their starts and times, are independent draws from the source of the "
    "new one. Windows that were cut from one record are not.",
    "The loss cap, delta and over_time were chosen without these trajectories.",
    "These trajectories played no part in training, scaling or choosing the model, and are used "
    "once. To compare k models on them, give each delta / k.",
)


def _times(t: Any, count: int) -> list[np.ndarray]:
    """The times of each of ``count`` trajectories."""
    own = _inputs.holds_series(t)
    series = [_inputs.times(f"t[{k}]", each) for k, each in enumerate(t)] if own else []
    if own and len(series) != count:
        raise InputError(
            f"t must be one array of times, or one for each of the {count:,} rows of z0, "
            f"but holds {len(series):,}."
        )
    series = series or [_inputs.times("t", t)] * count
    for k, times in enumerate(series if own else series[:1]):
        steps = np.diff(times)
        if not steps.any() or steps.min() < 0 < steps.max():
            raise InputError(
                f"{f't[{k}]' if own else 't'} must hold at least two different times, in order, "
                "starting with that of z0. Sort them, and y with them."
            )
    return series


def _observations(t: Any, y: Any, times: list[np.ndarray], z0: np.ndarray) -> list[np.ndarray]:
    """Each trajectory's values, times by coordinates."""
    if not _inputs.holds_series(t):
        values, wanted = as_rows("y", y), (len(times[0]), *z0.shape)
        if values.shape[:2] != wanted[:2] or squeezed(values.shape) != squeezed(wanted):
            raise InputError(
                f"y must have shape {wanted}, times by trajectories by coordinates as odeint "
                f"returns it, but has shape {values.shape}."
            )
        along, across = (np.array_equal(v.ravel(), z0.ravel()) for v in (values[0], values[:, 0]))
        if values.shape[0] == values.shape[1] and across and not along:
            raise InputError(
                "y must be times by trajectories by coordinates, as odeint returns it, but z0 is "
                "y[:, 0]. Pass y.swapaxes(0, 1)."
            )
        return list(values.reshape(*wanted[:2], -1).swapaxes(0, 1))
    if not hasattr(y, "__len__") or len(y) != len(z0):
        raise InputError(f"y must hold one array for each of the {len(z0):,} trajectories, like t.")
    series = [as_outcomes(f"y[{k}]", each, len(times[k])) for k, each in enumerate(y)]
    for k, values in enumerate(series):
        if squeezed(values.shape[1:]) != squeezed(z0.shape[1:]):
            raise InputError(
                f"y[{k}] must have rows of shape {z0.shape[1:]}, like z0, but is {values.shape}."
            )
    return [values.reshape(len(values), -1) for values in series]


@dataclass(frozen=True)
class TrajectoryPredictor:
    """``odeint`` from each start alone, so that no trajectory's steps depend on another's."""

    field: Model
    start: Start
    solver: Solver
    fingerprint: Fingerprint

    def problem(self, z0: np.ndarray, t: np.ndarray) -> Problem:
        start = replace(self.start, values=z0.ravel())
        return Problem(self.field, start, (float(t[0]), float(t[-1])))

    def paths(self, z0: np.ndarray, times: list[np.ndarray]) -> Iterator[np.ndarray]:
        for k, (values, t) in enumerate(zip(z0, times, strict=True)):
            problem = self.problem(values, t)
            # odeint takes no ties.
            is_new = np.r_[True, np.diff(t) != 0]
            try:
                yield self.solver.states(problem, t[is_new])[is_new.cumsum() - 1]
            except InputError as error:
                raise InputError(f"Trajectory {k:,}: {error}") from error

    def __call__(self, z0: Any, t: Any) -> Any:
        """With shared times, an array of times by starts by coordinates; else a list of arrays."""
        starts = as_rows("z0", z0)
        if squeezed(starts.shape[1:]) != squeezed(self.start.shape):
            raise InputError(
                f"z0 must have one start of shape {squeezed(self.start.shape)} in each row, "
                f"but has shape {starts.shape}."
            )
        self.fingerprint.check_unchanged(self.field)
        paths = self.paths(starts, _times(t, len(starts)))
        shaped = [path.reshape(-1, *starts.shape[1:]) for path in paths]
        return shaped if _inputs.holds_series(t) else np.stack(shaped, axis=1)


def _predictor(
    field: Any, given: Any, z0: np.ndarray, t: np.ndarray, solver: Solver
) -> TrajectoryPredictor:
    start, span = Start(z0[0].ravel(), (z0[:1].shape,), False), (float(t[0]), float(t[-1]))
    original = take_in_field(field, given, start, span)
    probes = start.probes_around(original, span)
    twin = next(copies(original, probes))
    return TrajectoryPredictor(twin, start, solver, Fingerprint(twin, probes))


def _check_pulses(
    predictor: TrajectoryPredictor, z0: np.ndarray, t: np.ndarray, cap: float
) -> None:
    """Refuse a field whose forcing odeint's default solver steps over, on this trajectory."""
    problem = predictor.problem(z0, t)
    checked = None
    # Without a checked solution, as for a chaotic field, there is nothing to compare with.
    with suppress(InputError), predictor.field.running():
        if problem.reads_time:
            checked = solve(problem, lambda states: states, cap, predictor.solver.jumps).curve
    if checked is None:
        return
    (path,) = predictor.paths(z0[None], [t])
    gaps = lengths(path - checked((t - t[0]) / problem.horizon))
    if gaps.max() > ODEINT_AGREEMENT * cap:
        raise InputError(
            f"odeint's default solver is off by {number(gaps.max())} at "
            f"t = {t[gaps.argmax()]:.10g}, as when it steps over a short pulse. List the pulses' "
            "ends in options={'jump_t': [...]}, or pass method='dopri5' to certify that solver "
            "as it is."
        )


def certify_trajectories(
    field: Any,
    z0: Any,
    t: Any,
    y: Any,
    *,
    loss_cap: float,
    over_time: str = "mean",
    delta: float = 0.05,
    method: str | None = None,
    options: Any = None,
    rtol: Any = None,
    atol: Any = None,
    progress: ProgressCallback | None = None,
) -> Certificate:
    """Bound the expected error of a forecast from a new start, with held-out trajectories.

    Each trajectory is solved alone by ``odeint``, and gives one loss. So its times may depend on
    each other in any way. Only the trajectories must be independent.

    Args:
        field: ``f(t, z)`` for a batch of states, as torchdiffeq takes it. It is left as it was.
        z0: Each trajectory's state at its first time, n by d.
        t: The times in order, shape (T,). For series with their own times, a list of n arrays.
        y: The observations, T by n by d as ``odeint`` returns them, or a list of n arrays.
        loss_cap: The most that the error at one time counts, chosen without these trajectories.
        over_time: A trajectory's loss is the ``mean``, the ``max`` or the ``last`` of its errors.
        delta: The chance that the certificate is wrong.
        method: As for ``odeint``, like ``options``, ``rtol`` and ``atol``.
        progress: Called with the share of the trajectories that are done.

    Raises:
        InputError: An argument is bad, trajectories are repeated, the field fails or is random,
            or a solution blows up or needs too much work.
    """
    cap, delta = CAP.checked("loss_cap", loss_cap), DELTA.checked("delta", delta)
    reduce, when = OVER_TIME[Text(tuple(OVER_TIME)).checked("over_time", over_time)]
    if isinstance(z0, tuple) and any(isinstance(part, Tensor) and part.ndim > 1 for part in z0):
        raise InputError(
            "z0 must be one array with a start in each row, but is a tuple state. Join its parts "
            "with torch.cat, and split them inside the field."
        )
    solver, starts = Solver.checked(method, options, rtol, atol), as_rows("z0", z0)
    if len(starts) > MOST_TRAJECTORIES:
        raise InputError(f"z0 has over {MOST_TRAJECTORIES:,} starts. Use a random subset.")
    times = _times(t, len(starts))
    observed = _observations(t, y, times, starts)
    ends = np.array([[each[-1], len(each)] for each in times])
    sums = np.array([values.sum(0) for values in observed])
    _repeats.check_not_pasted("The trajectories", starts, ends, sums)
    predictor = _predictor(field, z0, starts, times[0], solver)
    distances, counted = [], slice(-1 if over_time == "last" else 0, None)
    with preserved(predictor.field.function):
        for values, path in zip(observed, predictor.paths(starts, times), strict=True):
            distances.append(lengths(values - path)[counted])
            if progress:
                progress(len(distances) / len(starts))
        if not solver.chosen:
            longest = int(np.argmax([np.ptp(each) for each in times]))
            _check_pulses(predictor, starts[longest], times[longest], cap)
        predictor.fingerprint.check_steady(predictor.field)

    joined = np.concatenate([values[counted] for values in observed])
    breaks = np.cumsum([len(each) for each in distances])[:-1]

    def per_trajectory(values: np.ndarray) -> np.ndarray:
        return np.array([reduce(each) for each in np.split(values, breaks)])

    errors = Errors(np.concatenate(distances), cap, per_trajectory)
    baseline = replace(errors, distances=lengths(joined - best_constant(joined, cap)))
    return certificate_from(
        errors,
        held_out_bounds(errors.losses, cap, delta, "trajectories"),
        delta=delta,
        baseline_risk=float(baseline.losses.mean()),
        training_rows=0,
        held_out_rows=len(joined),
        predictor=(
            f"the ODE with the field in evaluation mode, solved from each start alone by {solver}, "
            f"in {predictor.field.precision}."
        ),
        assumptions=ASSUMPTIONS,
        predict=predictor,
        covers=f"a new trajectory, {when},",
        unit="trajectory",
    )
