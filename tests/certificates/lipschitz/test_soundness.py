import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional as F

from nodegen import lipschitz_bound

SPAN = (-1.0, 3.0)
ACTIVATIONS = [
    *(torch.relu, torch.tanh, torch.sigmoid, torch.sin, torch.cos, torch.abs, torch.erf),
    *(torch.atan, torch.asinh, F.softsign, F.logsigmoid, F.tanhshrink, F.relu6, F.selu),
    *(nn.ReLU(inplace=True), nn.SiLU(inplace=True), nn.GELU(), nn.GELU("tanh"), nn.Mish()),
    *(nn.ELU(2.5), nn.CELU(0.5), nn.LeakyReLU(-1.5), nn.LeakyReLU(), nn.Softplus(3)),
    *(nn.Hardtanh(), nn.Hardswish(), nn.Hardsigmoid(), nn.Softshrink(), nn.Threshold(1, 1)),
    nn.PReLU(init=2).double(),
    lambda h: h.clamp(-1, 2),
    lambda h: torch.maximum(torch.tensor(0), h),
]
# Each takes the time, a hidden vector, a linear layer and an activation.
BLOCKS = [
    lambda t, h, layer, act: act(layer(h)),
    lambda t, h, layer, act: h + act(layer(h)),
    lambda t, h, layer, act: layer(act(layer(h))) - 0.5 * h,
    lambda t, h, layer, act: torch.sin(3 * t) * act(layer(h)),
    lambda t, h, layer, act: act(layer(h) + t) / (2 + t),
    lambda t, h, layer, act: act(layer(h)).mul_(t**2).add_(h, alpha=-2),
    lambda t, h, layer, act: layer(h) * torch.sigmoid(layer(t.expand(h.shape))),
    lambda t, h, layer, act: torch.tanh(layer(h)) * torch.sigmoid(h),
    lambda t, h, layer, act: act(layer(torch.cat([h[..., 1:], t.expand(h[..., :1].shape)], -1))),
    lambda t, h, layer, act: 1 - act(h @ (layer.weight + torch.cos(t) * layer.weight.T)),
    lambda t, h, layer, act: act(layer(h)).flip(-1) + h.mean(-1, keepdim=True),
    lambda t, h, layer, act: (t > 1) * act(layer(h)) + torch.exp(-t) * h.cumsum(-1),
]


def measured(field, shape, points=40):
    """The largest Jacobian norm at random points, near the origin and far from it."""
    times = torch.linspace(*SPAN, points, dtype=torch.float64)
    states = torch.randn(points, *shape, dtype=torch.float64)
    size = math.prod(shape)
    largest = 0.0
    for index, (t, z) in enumerate(zip(times, states, strict=True)):
        jacobian = torch.autograd.functional.jacobian(field, (t, z * 4.0 ** (index % 3 - 1)))[1]
        largest = max(largest, float(torch.linalg.matrix_norm(jacobian.view(size, size), 2)))
    # Autograd takes the slope 1/6 of hardsigmoid in single precision, which is 3e-8 too large.
    return largest * (1 - 1e-7)


@pytest.mark.claim("assumption-1", function="lipschitz_bound")
@settings(max_examples=120, derandomize=True, deadline=None)
@given(
    blocks=st.lists(st.tuples(st.sampled_from(BLOCKS), st.sampled_from(ACTIVATIONS)), max_size=3),
    shape=st.sampled_from([(1,), (2,), (1, 3)]),
    width=st.integers(1, 5),
    seed=st.integers(0, 1000),
)
def test_random_architectures_stay_below_both_bounds(offset_bound, blocks, shape, width, seed):
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        first, last = nn.Linear(shape[-1], width).double(), nn.Linear(width, shape[-1]).double()
        layers = [nn.Linear(width, width).double() for _ in blocks]

        def field(t, z):
            h = first(z)
            for (block, activation), layer in zip(blocks, layers, strict=True):
                h = block(t, h, layer, lambda x, act=activation: act(x.clone()).clone())
            return last(h)

        origin = torch.zeros(shape, dtype=torch.float64)
        assert measured(field, shape, 15) <= lipschitz_bound(field, origin, SPAN) < math.inf
        with torch.no_grad():
            offsets = [field(t, origin).norm() for t in torch.linspace(*SPAN, 30).double()]
        assert max(offsets) <= offset_bound(field, origin, SPAN) < math.inf


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_an_activation_gets_its_greatest_slope(activation):
    x = torch.linspace(-30, 30, 120_001, dtype=torch.float64)
    slope = float((activation(x.clone()).detach().diff() / x.diff()).abs().max())
    bound = lipschitz_bound(lambda t, z: activation(z), x[:1])
    assert slope <= bound * (1 + 1e-6)
    assert bound <= slope * (2.001 if activation is F.tanhshrink else 1.002)


def test_the_recursive_constant_beats_the_product_of_norms():
    first, second = torch.tensor([[[1.0, 2], [0, 1]], [[-1, 0], [1, -2]]])
    bound = lipschitz_bound(lambda t, z: second @ torch.relu(first @ z), [0, 0])
    assert bound == pytest.approx(3.99299419, rel=1e-8)


def test_a_linear_field_gets_its_exact_constants(offset_bound):
    matrix, bias = torch.tensor([[1.0, 2], [-3, 0.5]]), torch.tensor([3.0, 4])

    def field(t, z):
        return z @ matrix - z + bias

    exact = float(torch.linalg.matrix_norm(matrix.double() - torch.eye(2), 2))
    assert lipschitz_bound(field, [[0, 0]]) == pytest.approx(exact)
    assert offset_bound(field, [[0, 0]]) == pytest.approx(5)


@pytest.mark.parametrize(
    ("span", "factor"), [((0, 1), math.sin(1)), ((1, 0), math.sin(1)), ((0, 9), 1)]
)
def test_a_factor_of_time_is_bounded_on_the_span(offset_bound, span, factor):
    assert lipschitz_bound(lambda t, z: torch.sin(t) * z, [1, 2], span) == pytest.approx(factor)
    assert offset_bound(lambda t, z: torch.sin(t) + z, [1], span) == pytest.approx(factor)


def test_convolutions_and_frozen_batch_statistics_are_linear():
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        net = nn.Sequential(
            nn.Conv2d(1, 2, 3, padding=1), nn.BatchNorm2d(2), nn.ReLU(), nn.Conv2d(2, 1, 1)
        )
        net[1].running_var.fill_(0.01)
        net.double().eval()
        bound = lipschitz_bound(lambda t, z: net(z), torch.zeros(1, 1, 3, 3).double())
        slope = measured(lambda t, z: net(z), (1, 1, 3, 3))
    assert slope <= bound <= 5 * slope
