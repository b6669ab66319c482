"""The least eigenvalue of the limit kernel, and bounds on it, far below float64's resolution."""

import bisect
import decimal
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial.distance import pdist, squareform
from scipy.special import logsumexp

from nodegen._core.errors import InputError
from nodegen.meanfield.data import distinct_rows
from nodegen.meanfield.kernel import initial_gram, log_weights, power_sum, series

#: Every term of the lower bound is positive, so stopping early leaves a bound.
LOWER_BOUND_TERMS = 400
HIGHEST_DEGREE = 10**9
#: More than the rounding error of a row sum, and than all the entries dropped from it.
ROUNDING = 1e-13
NEGLIGIBLE_LOG = -42.0
#: An eigenvalue counts as resolved when it is this far above the rounding of the matrix.
GUARD_DIGITS = 7
PRECISIONS = (30, 45, 70, 100)
MOST_PRECISE_ROWS = 256


@dataclass(frozen=True)
class EigenvalueBounds:
    """Bounds on the least eigenvalue of ``initial_gram``."""

    #: The base-10 logarithm of the lower bound, which stays finite after the bound underflows.
    log10_lower: float
    upper: float
    #: C_max, the largest inner product of two different inputs.
    largest_inner_product: float

    @property
    def lower(self) -> float:
        """The lower bound."""
        return 10.0**self.log10_lower


def _log_lower_bound(log_c: np.ndarray, activation: str) -> float:
    """Gershgorin's bound on each matrix [c_ij^k], summed with the kernel's weights."""
    row, entries = np.repeat(np.arange(len(log_c)), len(log_c)), log_c.ravel()

    def margin(degree: float) -> float:
        return 1 - ROUNDING - np.bincount(row, np.exp(degree * entries), minlength=1).max()

    def forget_below(degree: float) -> tuple[np.ndarray, np.ndarray]:
        alive = degree * entries > NEGLIGIBLE_LOG
        return row[alive], entries[alive]

    failing = 1
    while margin(2 * failing + 1) <= 0:
        failing = 2 * failing + 1
        if failing > HIGHEST_DEGREE:
            return -math.inf
        row, entries = forget_below(failing)
    candidates = range(failing, 2 * failing + 2, 2)
    first = candidates[bisect.bisect_left(candidates, True, key=lambda k: margin(k) > 0)]
    degrees, margins = first + 2.0 * np.arange(LOWER_BOUND_TERMS), []
    weights = log_weights(degrees, activation)
    for degree in degrees[weights >= weights[0] + NEGLIGIBLE_LOG]:
        row, entries = forget_below(degree)
        margins.append(margin(degree))
    return float(logsumexp(weights[: len(margins)] + np.log(margins)))


def eigenvalue_bounds(x: Any, activation: str = "erf") -> EigenvalueBounds:
    """A lower and an upper bound on the least eigenvalue of ``initial_gram(x, activation)``.

    The lower bound is Gershgorin's, applied to each term of the kernel's Hermite series. The upper
    bound is kappa(1) - kappa(C_max). Both are sums of positive terms, so no digits cancel.
    """
    degrees, weights = series(activation)
    rows = distinct_rows(x)
    if len(rows) < 2:
        raise InputError("The bounds compare pairs of inputs, so x needs at least 2 rows.")
    # 1 - c, from distances: the inner product of close points has lost these digits.
    gaps = np.minimum(pdist(rows, "sqeuclidean") / 4, 1)
    with np.errstate(divide="ignore"):
        log_c = np.log1p(-gaps)
    upper = weights @ -np.expm1(degrees * log_c.max())
    off_diagonal = squareform(log_c)
    np.fill_diagonal(off_diagonal, -np.inf)
    log10_lower = _log_lower_bound(off_diagonal, activation) / math.log(10)
    return EigenvalueBounds(log10_lower, float(upper), float(1 - 2 * gaps.min()))


def _precise_least_eigenvalue(rows: np.ndarray, activation: str, digits: int) -> float:
    """The least eigenvalue from decimal arithmetic, or 0 if the matrix seems singular.

    Float64 is enough for the weights: each multiplies a positive semidefinite matrix, so their
    relative error bounds the eigenvalue's. It is also enough for the largest eigenvalue of the
    inverse. Only the powers and the elimination need more digits.
    """
    as_decimals = np.frompyfunc(decimal.Decimal.from_float, 1, 1)
    n, upper = len(rows), np.triu_indices(len(rows))
    with decimal.localcontext(decimal.Context(prec=digits + 3)):
        points = as_decimals(rows)
        points /= np.sqrt((points**2).sum(axis=1, keepdims=True))
        c = (1 + (points[upper[0]] * points[upper[1]]).sum(axis=1)) / 2
        gram = np.empty((n, n), dtype=object)
        gram[upper] = gram.T[upper] = power_sum(+as_decimals(series(activation, digits)[1]), c)
        # Elimination turns the identity into the inverse of the unit triangular factor.
        inverse_factor = np.asarray(as_decimals(np.eye(n)))
        for i in range(n):
            if gram[i, i] <= 0:
                return 0.0
            multipliers = gram[i + 1 :, i, None] / gram[i, i]
            gram[i + 1 :, i + 1 :] -= multipliers * gram[i, i + 1 :]
            inverse_factor[i + 1 :, : i + 1] -= multipliers * inverse_factor[i, : i + 1]
    root = inverse_factor.astype(float) / np.sqrt(gram.diagonal().astype(float))[:, None]
    return float(np.linalg.norm(root, 2) ** -2)


def least_eigenvalue(x: Any, activation: str = "erf") -> float:
    """lambda_0, the least eigenvalue of ``initial_gram(x, activation)``, to about six digits.

    Where float64 cannot resolve it, the work is repeated with up to 100 decimal digits, for at
    most 256 rows. The identity's kernel has rank d + 1 at most, and there the result is 0.
    """
    rows = distinct_rows(x)
    value = float(np.linalg.eigvalsh(initial_gram(rows, activation))[0])

    def resolved(digits: int) -> bool:
        return value > len(rows) * 10.0 ** (GUARD_DIGITS - digits)

    if resolved(16):
        return value
    if activation == "identity":
        augmented = np.column_stack([rows, np.ones(len(rows))])
        singular = len(rows) > augmented.shape[1]
        return 0.0 if singular else float(2 * np.linalg.svdvals(augmented)[-1] ** 2)
    for digits in PRECISIONS if len(rows) <= MOST_PRECISE_ROWS else ():
        value = _precise_least_eigenvalue(rows, activation, digits)
        if resolved(digits):
            return value
    raise InputError(
        f"The least eigenvalue is too small to resolve: more digits are used for at most "
        f"{MOST_PRECISE_ROWS} rows, and at most {PRECISIONS[-1]}. Use eigenvalue_bounds."
    )
