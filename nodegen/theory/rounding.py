"""Lower bounds as text. They are rounded down, so that no counterexample gains from rounding."""

from nodegen.formatting import number, rounded_up


def rounded_down(value: float, digits: int = 3) -> float:
    """The greatest number of ``digits`` significant digits that is not above ``value``."""
    return 0.0 - rounded_up(-value, digits)


def lower_bound(value: float, digits: int = 3) -> str:
    """``value`` for a sentence, as ``number`` writes it, but rounded down."""
    return number(rounded_down(value, digits), digits)
