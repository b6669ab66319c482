"""Polygons, against brute force."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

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
