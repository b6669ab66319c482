"""Each term of the two bounds, on a field where nothing else leaves room for it to be wrong."""

import math

import pytest
import torch
from torch.nn import functional as F

from nodegen import lipschitz_bound
from nodegen.certificates._lipschitz.elementwise import SLOPES, evaluate
from nodegen.certificates._lipschitz.enclosures import Enclosure, gated, reach

ARGUMENTS = {
    **dict.fromkeys(("clamp", "clamp_min", "clamp_max"), (1,)),
    **dict.fromkeys(("maximum", "minimum"), (torch.ones(1).double(),)),
    "_prelu_kernel": (torch.tensor([-2.0]).double(),),
    "leaky_relu": (-3,),
    "threshold": (1, 1),
    "elu": (2, 3, 5),
}


@pytest.mark.parametrize("name", SLOPES)
def test_the_least_and_the_greatest_slope_enclose_finite_differences(name):
    x, arguments = torch.linspace(-12, 12, 24_001, dtype=torch.float64), ARGUMENTS.get(name, ())
    slopes = evaluate(name, x, *arguments).diff() / x.diff()
    least, greatest = SLOPES[name](*arguments)
    assert least - 1e-7 <= slopes.min() <= slopes.max() <= greatest + 1e-7


@pytest.mark.parametrize("side", [100, -100])
@pytest.mark.parametrize(
    "signal",
    [
        *(torch.sin, torch.cos, torch.exp, torch.neg, F.gelu, F.silu, F.hardswish),
        lambda t: -t.abs().add(t, alpha=0.01),
        lambda t: (t - 4).abs(),
        lambda t: t**2,
        lambda t: (t - 1) * (t + 0.5),
        lambda t: 1 / (t + 4),
        lambda t: (t > 1) * 1.0,
        lambda t: torch.stack([t, -3 * t]).sum(),
        lambda t: t[None] @ (t - 9)[None],
    ],
)
def test_the_offset_covers_both_ends_of_a_signal(offset_bound, signal, side):
    t = torch.linspace(-3.3, 2.9, 301, dtype=torch.float64)
    largest = max(abs(side + float(signal(each))) for each in t)
    assert largest <= offset_bound(lambda t, z: z + side + signal(t), [0], (-3.3, 2.9)) < 150


@pytest.mark.parametrize(("low", "high"), [(0, 1), (-2, -1), (-2, 1), (-1, 1)])
def test_every_gated_move_lies_in_the_new_term(low, high):
    generator = torch.Generator().manual_seed(0)
    first, second, *units = torch.randn(4, 4000, 2, generator=generator, dtype=torch.float64)
    gates = torch.where(torch.rand(4000, 2, generator=generator) < 0.5, low, high)
    factors = Enclosure(torch.full((2,), low).double(), torch.full((2,), high).double())
    for size in (0, 0.5):
        moves = {"u": first[:2], "v": size * second[:2]}
        pairs = zip(moves.values(), units, strict=True)
        move = sum(F.normalize(unit) @ matrix.T for matrix, unit in pairs)
        assert move.norm(dim=1).max() <= reach(moves) * (1 + 1e-9)
        (matrix,) = gated(moves, factors).values()
        assert ((gates * move) @ matrix.pinverse().T).norm(dim=1).max() <= 1 + 1e-9


def opposite_gates(t, z):
    both = torch.stack([t, -t]).tanh() * z
    return both[:1] - both[1:]


@pytest.mark.parametrize(
    ("field", "slope"),
    [
        (lambda t, z: z.relu() - z.sin(), 2),
        (lambda t, z: t.cos() * z - z, 2),
        (lambda t, z: z.add(z, alpha=-8), 7),
        (lambda t, z: z.sin() * z.cos(), 1),
        (lambda t, z: (z / 100).sin().add(3) * (5 * z).sin(), 19.9),
        (lambda t, z: z @ t.sin().view(1, 1), 1),
        (lambda t, z: (t - 5) * z, 9),
        (opposite_gates, 2 * math.tanh(4)),
    ],
)
def test_a_known_slope_is_covered(field, slope):
    assert slope <= lipschitz_bound(field, [0], (-4, 4)) <= 2.001 * slope
