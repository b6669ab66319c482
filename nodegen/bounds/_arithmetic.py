"""Arithmetic on upper bounds: what overflows is infinite, and nothing is ever NaN."""

import math
import sys

LARGEST_EXPONENT = math.log(sys.float_info.max)


def exp(exponent: float) -> float:
    """``e`` to the power ``exponent``, or infinity."""
    return math.exp(exponent) if exponent < LARGEST_EXPONENT else math.inf


def power(base: float, exponent: float) -> float:
    """``base`` to the power ``exponent``, or infinity."""
    try:
        return math.pow(base, exponent)
    except OverflowError:
        return math.inf


def product(*factors: float) -> float:
    """A product in which zero wins: infinity here stands for a finite number that overflowed."""
    if not all(factors):
        return 0.0
    if any(map(math.isinf, factors)):
        return math.prod(math.copysign(math.inf, factor) for factor in factors)
    return math.prod(factors)


def grown(size: float, exponent: float) -> float:
    """``size * exp(exponent)``, which can be finite when the exponential alone is not."""
    if exponent < LARGEST_EXPONENT or not size:
        return product(size, exp(exponent))
    return math.copysign(exp(math.log(abs(size)) + exponent), size)


def mean_exp(exponent: float) -> float:
    """``(exp(x) - 1) / x``, the mean of ``exp`` from 0 to ``x``, accurate near 0."""
    if exponent >= LARGEST_EXPONENT:
        return math.inf
    return math.expm1(exponent) / exponent if exponent else 1.0


def geometric_sum(ratio: float, terms: int) -> float:
    """``1 + ratio + ... + ratio ** (terms - 1)``, accurate near ``ratio = 1``."""
    if ratio == 0 or terms == 1:
        return 1.0
    if ratio == 1:
        return float(terms)
    exponent = terms * math.log(ratio)
    return math.expm1(exponent) / (ratio - 1) if exponent < LARGEST_EXPONENT else math.inf
