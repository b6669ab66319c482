import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nodegen._core.formatting import lower_bound, number, rounded_down, rounded_up, upper_bound


def test_a_bound_is_shown_rounded_up():
    shown = [upper_bound(value) for value in (0.3224, 0.322, 0.9991, 1234.1, 5.701e8, float("inf"))]
    assert shown == ["0.323", "0.322", "1.00", "1,240", "5.71×10⁸", "∞"]


def test_a_lower_bound_is_shown_rounded_down():
    shown = [lower_bound(value) for value in (1.71828, 0.3, 0, -0.3221)]
    assert shown == ["1.71", "0.300", "0", "−0.323"]


@settings(derandomize=True)
@given(st.floats(1e-100, 1e100), st.integers(1, 6))
def test_rounding_goes_outwards_by_at_most_one_last_digit(value, digits):
    assert value <= rounded_up(value, digits) <= value * (1 + 10.0 ** (1 - digits))
    assert rounded_down(-value, digits) == -rounded_up(value, digits)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (np.int64(-12000), "−12,000"),
        (0.0, "0"),
        (0.99999, "1.00"),
        (0.0012345, "0.00123"),
        (6.02e23, "6.02×10²³"),
        (-1e-5, "−1.00×10⁻⁵"),
        (math.inf, "∞"),
        (math.nan, "undefined"),
    ],
)
def test_a_number_is_written_for_a_sentence(value, text):
    assert number(value) == text
