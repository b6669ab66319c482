from hypothesis import given, settings
from hypothesis import strategies as st

from nodegen.formatting import rounded_up, upper_bound


def test_a_bound_is_shown_rounded_up():
    shown = [upper_bound(value) for value in (0.3224, 0.322, 0.9991, 1234.1, 5.701e8, float("inf"))]
    assert shown == ["0.323", "0.322", "1.00", "1,240", "5.71×10⁸", "∞"]


@settings(derandomize=True)
@given(st.floats(1e-100, 1e100), st.integers(1, 6))
def test_rounding_never_lowers_a_bound_and_adds_at_most_one_last_digit(value, digits):
    assert value <= rounded_up(value, digits) <= value * (1 + 10.0 ** (1 - digits))
