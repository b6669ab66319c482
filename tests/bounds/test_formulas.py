"""Each formula against its statement, on arguments of which none is 1, so no factor can hide."""

import inspect
import itertools
from math import exp, log, sqrt
from types import SimpleNamespace

import mpmath
import numpy as np
import pytest
from scipy.integrate import quad

from nodegen import InputError, bounds
from nodegen._core import validation

DEFAULTS = {"delta": 0.05, "classes": 1, "activation_lipschitz": 1, "drift": 0, "time_cells": 1}
DEFAULTS |= {"anchor": "start", "times": "any", "monotone": False, "weight_rate": 0, "bias_rate": 0}


def drawn(seed):
    rng, values = np.random.default_rng(seed), {}
    for name, rule in validation.RULES.items():
        whole = rule is validation.COUNT
        values[name] = int(rng.integers(3, 7)) if whole else rng.uniform(1.1, 1.9)
    return values | {
        "rows": int(rng.integers(3000, 9000)),
        "delta": rng.uniform(0.1, 0.4),
        "radius": rng.uniform(0.2, 0.6),
        "weight_norm": rng.uniform(0.4, 0.8),
        "layers": 2 + seed % 2,
        "monotone": bool(seed % 2),
        "anchor": ("start", "mid")[seed % 2],
        "times": ("uniform", "any")[seed // 2 % 2],
    }


def kappa(d):
    return mpmath.sqrt(mpmath.pi) * mpmath.rf(mpmath.mpf(d) / 2, 0.5)


def confidence(a):
    return a.loss_cap * sqrt(log(a.classes / a.delta) / (2 * a.rows))


def speed_factor(a):
    """The integral of sqrt(p(s)), where p(s) is the chance of a time beyond s from the anchor."""
    anchor = {"start": 0, "mid": 0.5}[a.anchor]
    if a.times == "uniform":
        return quad(lambda s: sqrt(s if s < anchor else 1 - s), 0, 1, points=[0.5])[0]
    # The worst law sits on the two ends of the span.
    chances = np.linspace(0, 1, 101)
    return (anchor * np.sqrt(chances) + (1 - anchor) * np.sqrt(1 - chances)).max()


def dudley_slack(a):
    entropy = 2 * (a.initial_norm + a.speed * a.horizon) * a.dimension**1.5 * log(2) / a.rows
    cut = a.size * np.geomspace(1e-4, 1, 100_000)
    chained = 4 * sqrt(a.dimension) * cut + 24 * sqrt(entropy) * (sqrt(a.size) - np.sqrt(cut))
    return 2 * sqrt(2) * a.loss_lipschitz * chained.min() + confidence(a)


def arc_slack(a):
    return 2 * a.loss_lipschitz * kappa(a.dimension) * a.arc * sqrt(2 / a.rows) + confidence(a)


def speed_slack(a):
    reach = a.anchor_norm + speed_factor(a) * a.speed * a.horizon
    return 2 * a.loss_lipschitz * kappa(a.dimension) * reach / sqrt(a.rows) + confidence(a)


def log_solution_bound(a):
    gain = a.activation_lipschitz * (a.weight_norm + a.weight_rate * a.horizon)
    bias = a.activation_lipschitz * (a.bias_norm + a.bias_rate * a.horizon)
    offset = bias * sum(gain**j for j in range(a.layers))
    return log(a.initial_norm + a.horizon * offset) + a.horizon * gain**a.layers


def map_sensitivity(a):
    stretch = exp(a.horizon * a.lipschitz)
    arc = a.initial_norm * stretch + a.offset * (stretch - 1) / a.lipschitz
    moved = a.initial_norm * stretch + a.layers * a.horizon * (a.lipschitz * arc + a.offset) + arc
    return a.output_weight_norm * moved + a.output_bias_norm


def map_slack(a):
    moved, cap, n = a.loss_lipschitz * a.sensitivity, a.loss_cap, a.rows
    net = a.parameters * a.time_cells * log(1 + 4 * moved * sqrt(n) / cap)
    union = cap * sqrt((net + log(a.classes / a.delta)) / (2 * n))
    return cap / sqrt(n) + moved * a.drift / a.time_cells + union


def printed_solution_bound(a):
    slope, norm = a.activation_lipschitz, a.weight_norm
    pushed = a.horizon * slope * a.bias_norm * (slope * norm**a.layers - 1) / (slope * norm)
    return (a.initial_norm + pushed) * exp(a.horizon * a.lipschitz)


def printed_cover_bits(a):
    cells = a.horizon * a.solution / a.radius
    return np.log2(2 ** (4 * cells) / 18 if a.monotone else 2 ** (16 * cells) / 324)


def printed_slack(a):
    entropy = a.horizon * a.solution * a.dimension**1.5 * log(2) / a.rows
    complexity = 96 * sqrt(a.size * entropy) - 576 * entropy
    return 2 * a.loss_lipschitz * complexity + 3 * a.loss_cap * sqrt(log(2 / a.delta) / 2 / a.rows)


def printed_marion_ode_slack(a):
    n, m, stretch = a.rows, a.basis, exp(a.basis_lipschitz * a.weight_norm)
    reach = a.input_norm + a.basis_size * a.weight_norm * stretch + a.outcome_norm
    terms = sqrt((m + 1) * log(a.weight_norm * m * n) / n) + m * sqrt(a.weight_rate) / n**0.25
    terms += sqrt(log(1 / a.delta) / n)
    return 6 * a.loss_lipschitz * a.basis_lipschitz * stretch * reach * terms


def printed_marion_resnet_slack(a):
    n, d, stretch = a.rows, a.dimension, exp(a.activation_lipschitz * a.weight_norm)
    size = max(stretch / a.weight_norm, 1) * (a.input_norm * stretch + a.outcome_norm)
    terms = (d + 1) * sqrt(log(a.weight_norm * d * n) / n) + d**2 * sqrt(a.weight_rate) / n**0.25
    return 6 * sqrt(2) * a.loss_lipschitz * size * (terms + sqrt(log(a.classes / a.delta) / n))


def printed_margin_slack(a):
    size = a.input_norm * a.weight_norm * exp(a.weight_norm) * log(a.dimension) * sqrt(a.blocks)
    return (size / a.margin + sqrt(log(a.classes / a.delta))) / sqrt(a.rows)


STATEMENTS = {name: globals()[name] for name in set(bounds.__all__) & set(globals()) - {"kappa"}}
STATEMENTS |= {"confidence_term": confidence}
STATEMENTS |= {"solution_bound": lambda a: mpmath.exp(log_solution_bound(a))}


def agree(name, values, left_out=(), meant=DEFAULTS):
    """Does the formula, without some arguments, equal its statement with what they default to?"""
    formula = getattr(bounds, name)
    taken = inspect.signature(formula).parameters.keys() - left_out
    expected = STATEMENTS[name](SimpleNamespace(**values | {key: meant[key] for key in left_out}))
    found = formula(**{key: values[key] for key in taken})
    return found == pytest.approx(float(expected), rel=1e-7)


@pytest.mark.claim("lemma-5.1", "corollary-5.2", function="bounds.printed_solution_bound")
@pytest.mark.claim("lemma-5.3", "corollary-5.5", function="bounds.printed_cover_bits")
@pytest.mark.claim("theorem-5.9", "theorem-6.1", function="bounds.printed_slack")
@pytest.mark.claim("theorem-A.1", function="bounds.printed_marion_ode_slack")
@pytest.mark.claim("theorem-A.3", function="bounds.printed_marion_resnet_slack")
@pytest.mark.claim("corollary-A.4", function="bounds.printed_margin_slack")
@pytest.mark.parametrize("name", sorted(STATEMENTS))
def test_a_formula_is_its_statement_with_and_without_its_optional_arguments(name):
    optional = getattr(bounds, name).__wrapped__.__kwdefaults__.keys() & DEFAULTS.keys()
    for seed in range(4):
        assert agree(name, drawn(seed))
        assert agree(name, drawn(seed), optional)


def test_the_defaults_and_branches_that_depend_on_other_arguments():
    values = drawn(0)
    product = (values["activation_lipschitz"] * values["weight_norm"]) ** values["layers"]
    assert agree("printed_solution_bound", values, {"lipschitz"}, {"lipschitz": product})
    assert agree("printed_slack", values, {"size"}, {"size": values["solution"]})
    for name, meant in (("output_weight_norm", 1), ("output_bias_norm", 0)):
        assert agree("map_sensitivity", values, {name}, {name: meant})
    slow = {"weight_norm": 3, "activation_lipschitz": 0.1}
    assert agree("printed_marion_resnet_slack", values | slow)


@pytest.mark.parametrize("norm", [0.007, 0.7])
def test_the_quoted_theorems_start_at_their_stated_number_of_rows(norm):
    values = drawn(0) | {"weight_norm": norm, "basis": 3, "dimension": 3}
    for name, fewest in (
        ("printed_marion_ode_slack", 9 * max((3 * norm) ** -2, 1)),
        ("printed_marion_resnet_slack", 9 / norm * max(1 / (3**4 * norm), 1)),
    ):
        assert agree(name, values | {"rows": int(np.ceil(fewest))})
        with pytest.raises(InputError, match="needs rows"):
            agree(name, values | {"rows": int(np.ceil(fewest)) - 1})


@pytest.mark.parametrize("d", [1, 2, 7, 1000, 10_000, 10_001, 99_999, 10**9])
def test_kappa_is_a_ratio_of_gamma_functions(d):
    assert bounds.kappa(d) == pytest.approx(float(kappa(d)), rel=1e-13 if d > 10_000 else 1e-10)


def test_the_grid_has_the_128_limits_that_the_classes_are_counted_from():
    assert pytest.approx(0.01 * 1.1 ** np.arange(128)) == bounds.GRID


def test_growth_is_right_where_only_the_exponential_overflows_and_where_nothing_grows():
    found = bounds.growth(initial_norm=1e-200, horizon=2, lipschitz=400, offset=0)
    assert found.solution == pytest.approx(float(mpmath.exp(800) * 1e-200))
    assert bounds.growth(initial_norm=2, horizon=3, lipschitz=0, offset=5).arc == 17


def test_an_affine_field_ends_at_the_top_speed():
    found = bounds.growth(initial_norm=2.5, horizon=0.7, lipschitz=3, offset=1.5)
    assert found.speed == pytest.approx(3 * found.arc + 1.5)


def test_shared_constants_are_a_power_and_a_geometric_sum_at_any_depth():
    for layers in range(1, 30):
        shared = bounds.shared_constants(layers=layers, weight_norm=3, bias_norm=4)
        assert (shared.lipschitz, shared.offset) == pytest.approx((3**layers, 2 * 3**layers - 2))


@pytest.mark.parametrize("drift", [1e-5, 0.03, 0.5, 4])
def test_the_default_time_cells_are_the_best_whole_number(drift):
    values = drawn(0) | {"drift": drift}
    best = min(
        range(1, 200), key=lambda q: map_slack(SimpleNamespace(**values | {"time_cells": q}))
    )
    assert agree("map_slack", values, {"time_cells"}, {"time_cells": best})


def test_the_layers_constants_are_attained_by_a_chain_of_scalars():
    weights, biases, slope = [2.0, 0.7, 3.0], [0.3, 1.5, 0.2], 1.6

    def chain(z, slopes):
        for gain, weight, bias in zip(slopes, weights, biases, strict=True):
            z = gain * (weight * z + bias)
        return z

    for linear_last, named in itertools.product(
        [False, True], [{}, {"activation_lipschitz": slope}]
    ):
        gain = named.get("activation_lipschitz", 1)
        slopes = [gain, gain, 1 if linear_last else gain]
        found = bounds.field_constants(weights, biases, linear_last=linear_last, **named)
        assert found.offset == pytest.approx(chain(0, slopes))
        assert found.lipschitz == pytest.approx(chain(1, slopes) - chain(0, slopes))
