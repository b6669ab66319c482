"""The shuffle ignores the rows' order, and favours no row in any place."""

import numpy as np
import pytest
from scipy import stats

from nodegen._core.shuffle import shuffled_rows


def test_it_is_a_permutation_whatever_the_order_and_layout_of_the_rows():
    rng = np.random.default_rng(0)
    rows = rng.integers(-2, 3, (300, 4)).astype(float)
    found = shuffled_rows(rows, 7)
    assert sorted(found) == list(range(300))
    negative_zeros = np.where(rows == 0, -0.0, rows)
    forms = rows.astype(int), rows.astype(">f4"), np.asfortranarray(rows), negative_zeros
    for same in (rng.permutation(rows), *forms):
        assert (same[shuffled_rows(same, 7)] == rows[found]).all()


@pytest.mark.parametrize("column", range(3))
def test_the_seed_and_every_column_change_it(column):
    rows = np.arange(90.0).reshape(30, 3) + 100
    moved = rows.copy()
    moved[4, column] += 1e-9
    assert (shuffled_rows(rows, 0) != shuffled_rows(moved, 0)).any()
    assert (shuffled_rows(rows, 0) != shuffled_rows(rows, 1)).any()


def test_under_one_seed_each_rank_comes_first_equally_often():
    samples = np.sort(np.random.default_rng(0).random((2000, 8)))
    firsts = [shuffled_rows(np.c_[np.zeros(8), values], 0)[0] for values in samples]
    assert stats.chisquare(np.bincount(firsts, minlength=8)).pvalue > 1e-4
