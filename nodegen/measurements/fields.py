"""Random fields of the form in Lemma 5.1, and their solutions."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.integrate import solve_ivp


@dataclass(frozen=True)
class DriftingField:
    """``f(t, z)``: square layers, each with an activation, whose weights move at a steady rate."""

    #: The weights and biases at time 0, one layer along the first axis.
    weights: np.ndarray
    biases: np.ndarray
    #: Their derivatives in time.
    weight_rates: np.ndarray
    bias_rates: np.ndarray
    activation: Callable[[np.ndarray], np.ndarray]

    def __call__(self, t: float, z: np.ndarray) -> np.ndarray:
        weights, biases = self.weights + t * self.weight_rates, self.biases + t * self.bias_rates
        for weight, bias in zip(weights, biases, strict=True):
            z = self.activation(weight @ z + bias)
        return z


def random_field(
    rng: np.random.Generator,
    *,
    dimension: int,
    layers: int,
    weight_norm: float,
    bias_norm: float,
    weight_rate: float = 0.0,
    bias_rate: float = 0.0,
    activation: Callable[[np.ndarray], np.ndarray] = np.tanh,
) -> DriftingField:
    """A field that attains the given norms and rates, named as in ``solution_bound``."""

    def matrices(norm: float, columns: int) -> np.ndarray:
        drawn = rng.normal(size=(layers, dimension, columns))
        return norm * drawn / np.linalg.norm(drawn, 2, axis=(1, 2), keepdims=True)

    return DriftingField(
        matrices(weight_norm, dimension),
        matrices(bias_norm, 1)[..., 0],
        matrices(weight_rate, dimension),
        matrices(bias_rate, 1)[..., 0],
        activation,
    )


def flow(
    field: Callable[[float, np.ndarray], np.ndarray], start: np.ndarray, times: np.ndarray
) -> np.ndarray:
    """The solution from ``z(0) = start``, to about nine digits: a row for each rising time."""
    solved = solve_ivp(field, (0, times[-1]), start, "DOP853", times, rtol=1e-10, atol=1e-12)
    if not solved.success:
        raise ArithmeticError(f"The solver stopped: {solved.message} Try a shorter horizon.")
    return solved.y.T


def arc_so_far(path: np.ndarray) -> np.ndarray:
    """``|z(0)|`` plus the length of the polygon through the rows of ``path``, up to each row."""
    return np.linalg.norm(np.diff(path, axis=0, prepend=0), axis=1).cumsum()
