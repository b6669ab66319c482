"""Refuse rows that repeat in a way that independent draws do not.

Discrete rows repeat by chance, so each check asks how likely the repeats are. These are checks
for mistakes, and no part of any proof: passing them does not make rows independent.
"""

import numpy as np
import pandas as pd
from scipy.special import gammaln, rel_entr
from scipy.stats import binom, gamma

from nodegen.errors import InputError

#: Repeats are refused when chance explains them less often than this.
UNLIKELY = 1e-4
#: Two grids of times often share their ends, and little else.
FEWEST_COPIES = 3
#: Discrete values on a grid that both sets use count as copies from this share of matches on.
NEARLY_ALL = 0.9
VALUES_AT_ONCE = 2**20


def row_codes(*columns: np.ndarray) -> np.ndarray:
    """A code from 0 upwards for each distinct row of these arrays, side by side."""
    keys = np.zeros(len(columns[0]), np.uint64)
    rng = np.random.default_rng(0)
    for rows in (array.reshape(len(keys), -1) for array in columns):
        salts = rng.integers(2**64, size=rows.shape[1], dtype=np.uint64) | np.uint64(1)
        size = max(VALUES_AT_ONCE // rows.shape[1], 1)
        for first in range(0, len(rows), size):
            part = rows[first : first + size] + 0.0  # makes -0.0 equal to 0.0
            keys[first : first + size] += (
                pd.util.hash_array(part.ravel()).reshape(part.shape) @ salts
            )
    return pd.factorize(keys)[0]


def check_not_pasted(name: str, *columns: np.ndarray) -> None:
    """Refuse rows that were copied, as by pasting a table twice or oversampling it.

    Let n(k) distinct rows occur k times each. For independent draws from any law, k! n(k) is
    about log-convex, by the Cauchy-Schwarz inequality. Copying makes a spike in it.
    """
    sizes = np.bincount(np.bincount(row_codes(*columns)))
    found = np.r_[sizes, 0]
    for k in np.flatnonzero(sizes[2:]) + 2:
        # Poisson confidence limits. A false alarm needs about all three counts at theirs.
        least = gamma.ppf(UNLIKELY**0.5, found[k])
        most = gamma.isf(UNLIKELY**0.5, found[[k - 1, k + 1]] + 1)
        if least**2 > (k + 1) / k * most.prod():
            raise InputError(
                f"{name} are not independent draws: {found[k]:,} of them occur exactly {k} times "
                "each, which chance cannot explain. Pass each observation once."
            )


def _log_choose(n: np.ndarray, k: np.ndarray) -> np.ndarray:
    ways = gammaln(n + 1) - gammaln(k + 1) - gammaln(np.maximum(n - k, 0) + 1)
    return np.where(n >= k, ways, -np.inf)


def _too_many_shared(rows: np.ndarray, held: np.ndarray, strata: np.ndarray) -> bool:
    """Whether more distinct rows are in both sets than dealing out each stratum at random gives."""
    count, fresh = np.bincount(rows), np.bincount(rows, held)
    stratum = np.zeros(len(count), int)
    stratum[rows] = strata
    repeated = count > 1
    count, fresh, stratum = count[repeated], fresh[repeated], stratum[repeated]
    total, total_fresh = np.bincount(strata)[stratum], np.bincount(strata, held)[stratum]
    one_sided = [_log_choose(side, count) for side in (total_fresh, total - total_fresh)]
    chances = 1 - np.exp(np.array(one_sided) - _log_choose(total, count)).sum(0)
    open_ = chances < 1 - 1e-9
    if not open_.any():
        return False
    expected, seen = chances[open_].mean(), ((fresh > 0) & (fresh < count))[open_].mean()
    surprise = open_.sum() * (rel_entr(seen, expected) + rel_entr(1 - seen, 1 - expected))
    return bool(seen > expected and surprise > -np.log(UNLIKELY))


def _values_too_alike(t: np.ndarray, values: np.ndarray, copies: int, comparable: int) -> bool:
    """Whether y matches at shared times too often, given how often it does at neighbouring ones."""
    in_order = values[np.argsort(t, kind="stable")]
    chance = (np.sum(in_order[1:] == in_order[:-1]) + 1) / (len(values) + 1)
    discrete = len(np.unique(values)) < NEARLY_ALL * len(values)
    unlikely = binom.sf(copies - 1, comparable, chance) < UNLIKELY
    return bool(unlikely and (copies >= NEARLY_ALL * comparable or not discrete))


def check_fresh(training: tuple[np.ndarray, ...], held_out: tuple[np.ndarray, ...]) -> None:
    """Refuse held-out rows ``(t, y)`` of which some are training rows."""
    with np.errstate(over="ignore"):
        # In single precision, so that a copy that went through a tensor is still a copy.
        t, y = (
            np.concatenate(pair, dtype=np.float32) for pair in zip(training, held_out, strict=True)
        )
    times, values = row_codes(t), row_codes(y)
    rows = pd.factorize(times * len(t) + values)[0]
    held = np.arange(len(t)) >= len(training[0])
    copies = int(np.isin(rows[held], rows[~held]).sum())
    if not copies:
        return
    no_other_repeats = rows.max() + 1 == len(rows) - copies
    too_many = _too_many_shared(rows, held, 0 * times) or (
        no_other_repeats and copies >= FEWEST_COPIES
    )
    comparable = int(np.isin(times[held], times[~held]).sum())
    if (
        np.array_equal(np.sort(rows[held]), np.sort(rows[~held]))
        or _too_many_shared(rows, held, times)
        # Fresh values on the training rows' own grid of times also repeat "too many" rows.
        or (too_many and _values_too_alike(t[~held], values[~held], copies, comparable))
    ):
        raise InputError(
            f"held_out repeats the training rows: {copies:,} of its {held.sum():,} rows are among "
            "them, which chance cannot explain. Pass only fresh rows, or leave held_out out."
        )
