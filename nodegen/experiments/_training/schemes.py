"""Adams formulas on a graded grid.

They evaluate the field once a step, and reach 1e-3 on the experiments' fields with about half the
evaluations of a Runge-Kutta method. The state at a node is z(0) plus the integral of a piecewise
polynomial through the slopes found so far. With one evaluation that is Euler's method, and with
two it is Ralston's.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

#: A step combines this many of the latest slopes.
MEMORY = 4


@dataclass(frozen=True)
class Scheme:
    """Step j evaluates slope j at ``times[j]``, and moves on to ``times[j + 1]``.

    Slope j is kept in slot ``j % MEMORY``, and so is the adjoint of the state after step j.
    """

    times: NDArray[np.float64]
    #: Row j weighs the slots of slopes, to give the change of the state in step j.
    forward: NDArray[np.float64]
    #: The same numbers transposed: row j weighs the slots of adjoints, to give that of slope j.
    backward: NDArray[np.float64]


def _quadrature(times: NDArray[np.float64], interval: int, nodes: range) -> NDArray[np.float64]:
    """Weights that integrate, over one interval, the polynomial through the slopes at ``nodes``."""
    length = times[interval + 1] - times[interval]
    powers = np.vander((times[nodes] - times[interval]) / length, increasing=True)
    weights = np.zeros(len(times) - 1)
    weights[nodes] = length * np.linalg.solve(powers.T, 1 / np.arange(1, len(nodes) + 1))
    return weights


@cache
def adams(evaluations: int, horizon: float, grading: float) -> Scheme:
    """The scheme that crosses [0, horizon] with this many evaluations of the field."""
    # The last step is half as long as the others, as no later slope corrects it.
    times = horizon * np.minimum(np.arange(evaluations + 1) / (evaluations - 0.5), 1) ** grading

    @cache
    def integral(interval: int, latest: int) -> NDArray[np.float64]:
        first = latest - 2 if interval == latest else interval - 1
        return _quadrature(times, interval, range(max(first, 0), latest + 1))

    forward, backward = np.zeros((2, evaluations, MEMORY))
    for step in range(evaluations):
        # A new slope predicts the next interval, and corrects the two before it.
        change = integral(step, step)
        for interval in range(max(step - 2, 0), step):
            change = change + integral(interval, step) - integral(interval, step - 1)
        for slope in range(max(step + 1 - MEMORY, 0), step + 1):
            forward[step, slope % MEMORY] = backward[slope, step % MEMORY] = change[slope]
    return Scheme(times, forward, backward)


def side_by_side(
    evaluations: list[int], horizon: float, grading: float
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The schemes of several trials, of which the shorter end in steps of length zero.

    Returns:
        The times, trials by nodes, and the forward and the backward weights, each steps by trials
        by 1 by ``MEMORY``.
    """
    counts, owners = np.unique(evaluations, return_inverse=True)
    times = np.full((len(counts), counts[-1] + 1), horizon)
    weights = np.zeros((2, counts[-1], len(counts), 1, MEMORY))
    for index, count in enumerate(counts.tolist()):
        scheme = adams(count, horizon, grading)
        times[index, : count + 1] = scheme.times
        weights[:, :count, index, 0] = scheme.forward, scheme.backward
    return times[owners], weights[:, :, owners]


def basis_size(steps: int) -> int:
    """How many smooth sequences stand in for this many steps."""
    return min(steps, 3 + steps // 10)


@cache
def smooth_basis(steps: int) -> NDArray[np.float64]:
    """Orthonormal polynomials of low degree in the step's number, one in each row.

    A weight gradient sums adjoint times state over the steps. Summing over these coefficients
    instead errs only by the product of what the basis misses of each, and states are smooth.
    """
    positions = (2 * np.arange(steps) + 1) / steps - 1
    return np.linalg.qr(np.polynomial.legendre.legvander(positions, basis_size(steps) - 1)).Q.T
