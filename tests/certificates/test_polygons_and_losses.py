"""Polygons and the capped loss, against brute force."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nodegen.certificates.losses import capped_losses, constant_risk
from nodegen.certificates.polygons import Polygon

seeded = settings(derandomize=True, deadline=None, max_examples=25, database=None)
generators = st.integers(0, 2**32 - 1).map(np.random.default_rng)
FINE = np.arange(1025) / 1024


def random_polygon(rng):
    """Its nodes lie on ``FINE``, so that its values there tell all."""
    nodes = np.unique(np.r_[0, 1, rng.choice(FINE, 6)])
    points = rng.normal(size=(len(nodes), 3))
    return Polygon(nodes, points), np.array([np.interp(FINE, nodes, x) for x in points.T]).T


@seeded
@given(generators)
def test_values_length_speed_and_gaps_are_those_on_a_fine_grid(rng):
    (polygon, values), (other, other_values) = random_polygon(rng), random_polygon(rng)
    steps = np.linalg.norm(np.diff(values, axis=0), axis=1)
    assert polygon(FINE) == pytest.approx(values)
    assert polygon.arc_length == pytest.approx(steps.sum())
    assert polygon.top_speed == pytest.approx(1024 * steps.max())
    apart, ends = np.linalg.norm(values - other_values, axis=1), (1024 * polygon.nodes).astype(int)
    gaps = [apart[low : high + 1].max() for low, high in itertools.pairwise(ends)]
    assert polygon.gaps(other) == pytest.approx(gaps)
    assert polygon.distance(other) == pytest.approx(apart.max())


def test_the_loss_is_the_euclidean_distance_up_to_the_cap():
    y = np.array([[4.0, 6], [1, 2], [1e200, 0], [-4, 14]])
    assert capped_losses(y, np.array([1.0, 2]), 7).tolist() == [5, 0, 7, 7]


def test_the_best_constant_is_found_in_the_larger_of_two_clusters():
    y = np.r_[np.zeros(30), np.full(30, 10), np.full(40, 20)][:, None]
    assert constant_risk(y, 1) == pytest.approx(0.6)


@pytest.mark.parametrize("cap", [1.5, 50])
def test_the_best_constant_is_as_good_as_any_on_a_fine_grid(cap):
    # The best lies inside a ring of rows, so no row and no median comes near it.
    rng = np.random.default_rng(0)
    angles = 2 * np.pi * (rng.integers(3, size=90) / 3 + 0.01 * rng.normal(size=90))
    y = 7 + np.c_[np.cos(angles), np.sin(angles)] * (0.6 if cap < 2 else 3)
    axis = np.linspace(5.5, 8.5, 151)
    centres = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 1, 2)
    best = np.linalg.norm(y - centres, axis=2).clip(max=cap).mean(axis=1).min()
    assert constant_risk(y, cap) == pytest.approx(best, rel=1e-3)
