import math

import numpy as np
import pytest
from scipy import stats

from nodegen._core.intervals import mean_with_interval


@pytest.mark.parametrize("count", [2, 5, 100])
def test_the_interval_is_that_of_the_t_test_on_the_finite_values(count):
    values = np.random.default_rng(0).normal(size=count)
    expected = values.mean(), *stats.ttest_1samp(values, 0).confidence_interval()
    assert mean_with_interval([math.nan, *values, math.inf]) == pytest.approx(expected)


def test_one_value_has_a_mean_and_no_interval():
    assert mean_with_interval([3]) == pytest.approx((3, math.nan, math.nan), nan_ok=True)
