"""The neural ODE paper's own formulas, exactly as printed. They are for comparison only.

Each is false for some arguments in its stated range, so none is a certificate.
"""

import math

from nodegen._core.errors import InputError
from nodegen._core.validation import checked
from nodegen.bounds.arithmetic import grown, power, product
from nodegen.bounds.curves import confidence_term


@checked
def printed_solution_bound(
    *,
    initial_norm: float,
    horizon: float,
    layers: int,
    weight_norm: float,
    bias_norm: float,
    activation_lipschitz: float = 1.0,
    lipschitz: float | None = None,
) -> float:
    """Lemma 5.1 as printed, at time ``horizon``. It can be too small, and even negative.

    The norms are those over the whole horizon. ``lipschitz`` is the field's constant, by default
    the product of the layers' constants.
    """
    gain = activation_lipschitz * weight_norm
    if not 0 < gain < math.inf:
        raise InputError("The printed Lemma 5.1 divides by weight_norm: make it finite, above 0.")
    miscopied = (activation_lipschitz * power(weight_norm, layers) - 1) / gain
    pushed = product(horizon, activation_lipschitz, bias_norm, miscopied)
    size = initial_norm + pushed if initial_norm < math.inf else math.inf
    return grown(size, product(horizon, power(gain, layers) if lipschitz is None else lipschitz))


@checked
def printed_cover_bits(
    *, horizon: float, solution: float, radius: float, monotone: bool = False
) -> float:
    """log2 of the covering number of Corollary 5.5 or, with ``monotone``, of Lemma 5.3."""
    cells = product(horizon, solution) / radius
    if radius > cells:
        raise InputError(
            "The printed covering bounds need radius <= horizon * solution / radius, "
            f"but {radius:g} > {cells:g}. Use a smaller radius."
        )
    return 4 * cells - math.log2(18) if monotone else 16 * cells - math.log2(324)


@checked
def printed_rademacher(
    *, rows: int, dimension: int, horizon: float, solution: float, size: float | None = None
) -> float:
    """P of Lemma 5.7 as printed. It can be negative. ``size`` is b, by default ``solution``."""
    if not solution:
        return 0.0
    share = 1.0 if size is None or size == solution else size / solution
    rate = horizon * math.log(2) / rows
    if share < 36 * rate:
        raise InputError(
            "The printed Lemma 5.7 needs size >= 36 * horizon * solution * log(2) / rows, "
            f"which fails with {rows:,} rows. Use more rows or a shorter horizon."
        )
    root = math.sqrt(rate * dimension**1.5)
    bracket = 96 * math.sqrt(share) - 576 * root if share < math.inf else math.inf
    return product(solution, root, bracket)


@checked
def printed_slack(
    *,
    rows: int,
    dimension: int,
    horizon: float,
    solution: float,
    loss_lipschitz: float,
    loss_cap: float,
    size: float | None = None,
    delta: float = 0.05,
) -> float:
    """What Theorems 5.9 and 6.1, as printed, add to the empirical risk. It can be negative."""
    complexity = printed_rademacher(
        rows=rows, dimension=dimension, horizon=horizon, solution=solution, size=size
    )
    confidence = confidence_term(rows=rows, loss_cap=loss_cap, delta=delta, classes=2)
    capacity = product(2, loss_lipschitz, complexity)
    return capacity if math.isinf(capacity) else capacity + 3 * confidence
