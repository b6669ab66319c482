"""Random fields and their flows against closed forms."""

import numpy as np
import pytest
from scipy.linalg import expm

from nodegen import measurements


def test_a_linear_field_flows_by_its_exponential():
    field = measurements.random_field(
        np.random.default_rng(0),
        dimension=3,
        layers=1,
        weight_norm=2,
        bias_norm=0,
        activation=lambda x: x,
    )
    assert np.linalg.norm(field.weights[0], 2) == pytest.approx(2)
    end = measurements.flow(field, np.ones(3), np.array([0.5, 1]))[-1]
    assert end == pytest.approx(expm(field.weights[0]) @ np.ones(3), rel=1e-8)


def test_a_solution_that_blows_up_is_reported():
    with pytest.raises(ArithmeticError, match="shorter horizon"):
        measurements.flow(lambda t, z: z**2, np.ones(1), np.array([2.0]))


def test_the_arc_starts_at_the_initial_norm():
    assert measurements.arc_so_far(np.array([[3, 4], [3, 5], [1, 5]])).tolist() == [5, 6, 8]


def test_a_random_field_attains_its_norms_and_rates():
    norms = {"weight_norm": 2, "bias_norm": 3, "weight_rate": 5, "bias_rate": 7}
    rng = np.random.default_rng(0)
    field = measurements.random_field(rng, dimension=3, layers=1, activation=lambda x: x, **norms)

    def weight_and_bias(t):
        bias = field(t, np.zeros(3))
        return np.column_stack([field(t, unit) - bias for unit in np.eye(3)]), bias

    first, last = weight_and_bias(0), weight_and_bias(2)
    rates = [(after - before) / 2 for before, after in zip(first, last, strict=True)]
    found = [np.linalg.norm(part, 2) for part in (*first, *rates)]
    assert found == pytest.approx(list(norms.values()))
