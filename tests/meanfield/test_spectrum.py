"""The eigenvalue and its bounds, against quadrature and sums written out in full."""

import mpmath
import numpy as np
import pytest
from pytest import approx
from scipy.special import erf

from nodegen import meanfield as mf


def weights_by_quadrature(sigma, terms):
    """(k + 1) mu_k^2 for k below ``terms``, by the trapezoid rule."""
    g = np.linspace(-40, 40, 4001)
    root_mass = np.exp(-(g**2) / 4) * (0.02 / np.sqrt(2 * np.pi)) ** 0.5
    older, hermite, weights = 0, root_mass, []
    for k in range(terms):
        weights.append((k + 1) * (sigma(np.sqrt(2) * g) * root_mass @ hermite) ** 2)
        older, hermite = hermite, (g * hermite - np.sqrt(k) * older) / np.sqrt(k + 1)
    return np.array(weights)


@pytest.mark.parametrize(("name", "sigma"), [("erf", erf), ("tanh", np.tanh)])
@pytest.mark.parametrize(("n", "d"), [(2, 2), (7, 3), (30, 6)])
def test_the_bounds_are_the_sums_that_the_chapter_states(name, sigma, n, d):
    x, weights = mf.sphere(n, d, seed=n), weights_by_quadrature(sigma, 300)
    products = (x @ x.T)[~np.eye(n, dtype=bool)].reshape(n, n - 1)
    powers = ((1 + products) / 2) ** np.arange(len(weights))[:, None, None]
    found = mf.eigenvalue_bounds(x, name)
    assert found.largest_inner_product == approx(products.max())
    assert found.upper == approx(weights @ (1 - powers.max(axis=(1, 2))), rel=1e-9)
    margins = np.maximum(1 - powers.sum(axis=2).max(axis=1), 0)
    assert found.lower == approx(weights @ margins, rel=1e-7, abs=0)


def test_more_digits_agree_with_float64_where_it_nearly_suffices():
    x = mf.circle(52)
    plain = np.linalg.eigvalsh(mf.initial_gram(x, "tanh"))[0]
    assert 1e-11 < plain < 5e-8
    assert mf.least_eigenvalue(x, "tanh") == approx(plain, rel=1e-3, abs=0)


def test_the_identity_has_the_eigenvalue_of_its_linear_kernel():
    angles = [0, 1e-5, 2]
    with mpmath.workdps(40):
        gram = [[2 + 2 * mpmath.cos(mpmath.mpf(a) - b) for a in angles] for b in angles]
        expected = float(min(mpmath.eigsy(mpmath.matrix(gram), eigvals_only=True)))
    x = np.column_stack([np.cos(angles), np.sin(angles)])
    assert mf.least_eigenvalue(x, "identity") == approx(expected, rel=1e-6, abs=0)
    assert mf.least_eigenvalue(mf.circle(4), "identity") == 0
