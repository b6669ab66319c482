"""Benchmark cases for certificates and the Lipschitz bound."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torchdiffeq import odeint

from nodegen import certify_curve, certify_map, circle, lipschitz_bound, risk_bound

Call = Callable[[], object]


def _rows(count: int) -> tuple[np.ndarray, np.ndarray]:
    return circle.sample(count, np.random.default_rng(0))


def _losses(rows: int) -> Call:
    return partial(risk_bound, np.random.default_rng(0).beta(2, 5, rows), cap=1)


def _curve(rows: int) -> Call:
    t, y = _rows(rows)
    options = {"span": (0, circle.HORIZON), "loss_cap": circle.LOSS_CAP}
    return partial(certify_curve, circle.fit(t, y), circle.START, t, y, **options)


def _map(rows: int, **solver: object) -> Call:
    torch.manual_seed(0)
    field, x = circle.TanhField(), _rows(rows)[1]

    def model(start: torch.Tensor) -> torch.Tensor:
        return odeint(field, start, torch.tensor([0.0, 1.0]), **solver)[-1]

    return partial(certify_map, model, held_out=(x, 2 * x), loss_cap=2)


def _lipschitz(width: int) -> Call:
    torch.manual_seed(0)
    return partial(lipschitz_bound, circle.TanhField(width), circle.START, (0, circle.HORIZON))


FIXED_STEPS = {"method": "rk4", "options": {"step_size": 0.1}}
CASES: dict[str, Callable[[], Call]] = {
    **{f"risk_bound, {n:,} losses": partial(_losses, n) for n in (2_000, 1_000_000)},
    **{f"certify_curve, {n:,} rows": partial(_curve, n) for n in (2_000, 20_000, 1_000_000)},
    **{
        f"certify_map, fixed steps, {n:,} rows": partial(_map, n, **FIXED_STEPS)
        for n in (2_000, 20_000)
    },
    **{f"certify_map, adaptive steps, {n:,} rows": partial(_map, n) for n in (200, 2_000)},
    **{f"lipschitz_bound, width {width:,}": partial(_lipschitz, width) for width in (100, 1_000)},
}
