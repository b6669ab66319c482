"""Four examples without random numbers, whose values were worked out independently."""

from dataclasses import replace

import mpmath
import numpy as np
import pytest
from pytest import approx

from nodegen import meanfield as mf
from nodegen._core.devices import choose_device

X, Y = [[1, 0], [0, 1], [-0.6, 0.8]], [1, -1, 0.5]
needs_cuda = pytest.mark.skipif(choose_device().type != "cuda", reason="no CUDA device here")


@pytest.mark.parametrize(
    ("activation", "expected"),
    [
        ("erf", [1.439160833759, 0.887130358674, 0.539823408086]),
        ("tanh", [1.218992341157, 0.782547751149, 0.483986083135]),
    ],
)
def test_the_kernel_on_the_circle(activation, expected):
    rows = [[1, 0], [0.5, 0.75**0.5], [0, 1]]
    assert mf.initial_gram(rows, activation)[0] == approx(expected, abs=1e-11)


@pytest.mark.parametrize(
    ("n", "lower", "least", "upper"),
    [
        (4, 0.359514, 0.3595140176, 0.899337),
        (8, 0.0585367, 0.07199723714, 0.365614),
        (16, 4.41767e-4, 2.064588731e-3, 0.112936),
        (32, 8.26167e-11, 1.283942555e-6, 0.0301769),
        (64, 2.30875e-35, 3.673843015e-13, 0.00768),
    ],
)
def test_the_least_eigenvalue_on_the_circle(n, lower, least, upper):
    found = mf.eigenvalue_bounds(mf.circle(n))
    assert (found.lower, found.upper) == approx((lower, upper), rel=1e-3, abs=0)
    assert mf.least_eigenvalue(mf.circle(n)) == approx(least, rel=1e-6, abs=0)


def test_an_eigenvalue_far_below_float64_is_that_of_the_circulant():
    with mpmath.workdps(60):
        sums = [1 + mpmath.cospi(mpmath.mpf(j) / 64) for j in range(128)]
        row = [2 * mpmath.asin(2 * s / 5) + 4 * s / mpmath.sqrt(25 - 4 * s**2) for s in sums]
        expected = float(sum((-1) ** j * entry for j, entry in enumerate(row)) / mpmath.pi)
    assert mf.least_eigenvalue(mf.circle(128)) == approx(expected, rel=1e-5, abs=0)


@pytest.mark.claim("mf-net", function="meanfield.Network.predict")
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
def test_the_tiny_network(device):
    encoder, head = np.sin(np.arange(1, 61) ** 2), np.cos(np.arange(1, 21) ** 2)
    network = mf.make_network(
        encoder.reshape(3, 4, 5), head.reshape(5, 4), alpha=1.5, beta=2, device=device
    )
    outputs, gram = network.predict(X), network.gram(X)
    assert outputs.tolist() == approx([-0.0492282850, 0.0168560789, -0.1067132787])
    assert gram.encoder.trace().item() == approx(0.0370294235)
    assert gram.head.trace().item() == approx(4.0179790667)
    residuals = outputs - outputs.new_tensor(Y)
    assert (-4 / 9 * residuals @ gram.whole @ residuals).item() == approx(-0.3220637537)
    run = mf.train(network, X, Y, 1, tolerance=1e-9)
    assert run.table().least_eigenvalue[0] == approx(0.1386693830)
    assert run.loss.tolist() == approx([0.4171628803, 0.2830861887], rel=1e-5)
    assert run.head_log_ratio[-1, 0].item() == approx(-0.31293683, rel=1e-5)
    assert run.encoder_log_ratio[-1, 0, 0].item() == approx(0.15430319, rel=1e-5)


@pytest.mark.claim("mf-ode", function="meanfield.limit_features")
def test_the_ode_and_its_euler_errors():
    mean = [-1, 2, 1, 1, 0]
    limit = mf.limit_features(X[:1], mean)
    assert limit[0].tolist() == approx([0.4194234796, 1.1611530408], abs=1e-9)
    for depth, error in [(4, 5.584378e-2), (16, 1.342497e-2), (64, 3.318363e-3)]:
        network = mf.quadrature_network(2, depth=depth, spacing=0.5)
        network = replace(network, encoder=network.encoder + network.encoder.new_tensor(mean))
        assert (network.features(X[:1])[-1] - limit).norm().item() == approx(error, rel=0.01)


@pytest.mark.claim("mf-kl", function="meanfield.kl_limits")
def test_the_limits_of_both_divergences():
    x = mf.circle(8)
    y, expected = x[:, 0] ** 2 - x[:, 1] ** 2, (36.3476, 12.3697)
    assert mf.kl_limits(x, y, 40) == approx(expected, rel=1e-5)
    end = mf.train(mf.quadrature_network(2, depth=1, beta=300), x, y, 40).table().iloc[-1]
    assert (end.head_kl * 300**2, end.encoder_kl * 300**4) == approx(expected, rel=0.01)


def test_the_limits_hold_for_another_activation_and_scale():
    x, y, task = mf.circle(5), [1, -1, 0.5, 0, 0.8], {"alpha": 2, "activation": "tanh"}
    network = mf.quadrature_network(2, depth=2, beta=300, **task)
    end = mf.train(network, x, y, 1, tolerance=1e-4).table().iloc[-1]
    measured = end.head_kl * 300**2, end.encoder_kl * 300**4
    assert measured == approx(mf.kl_limits(x, y, 1, **task), rel=0.02)
