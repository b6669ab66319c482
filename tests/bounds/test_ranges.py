"""Huge values give infinity and never NaN; values out of range are refused by name."""

import inspect
import math
from dataclasses import astuple, is_dataclass
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from nodegen import InputError, bounds
from nodegen._core import validation

FORMULAS = [name for name in bounds.__all__ if hasattr(getattr(bounds, name), "__wrapped__")]
NUMBERS = [0, 5e-324, 1e-300, 1e-20, 0.05, 0.5, 1, 2, 50, 710, 1e6, 1e59, 1e300, math.inf]
CANDIDATES = [*NUMBERS, True, False, "start", "mid", "uniform", "any"]
NETWORK = {"initial_norm": 1, "horizon": 1, "layers": 2, "weight_norm": 2, "bias_norm": 1}
MARION = {"weight_norm": 1, "weight_rate": 1, "loss_lipschitz": 1, "input_norm": 1}
MARION |= {"outcome_norm": 1, "rows": 8}
BASIS = {**MARION, "basis": 2, "basis_lipschitz": 1, "basis_size": 1}
MARGIN = {"rows": 9, "dimension": 2, "blocks": 1, "weight_norm": 2, "input_norm": 1, "margin": 1}


def allowed(name):
    rule = validation.RULES[name]
    return st.sampled_from([value for value in CANDIDATES if rule.convert(value) is not None])


@pytest.mark.parametrize("name", FORMULAS)
@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(st.data())
def test_extreme_arguments_give_no_nan_and_no_negative_bound(name, data):
    formula = getattr(bounds, name)
    names = inspect.signature(formula).parameters
    try:
        result = formula(**data.draw(st.fixed_dictionaries({key: allowed(key) for key in names})))
    except InputError:
        assert name.startswith("printed_"), "only printed formulas have joint conditions"
        return
    for value in astuple(result) if is_dataclass(result) else [result]:
        assert not math.isnan(value)
        assert value >= 0 or name.startswith(("printed_", "log_"))


def test_an_overflowing_solution_bound_survives_as_a_logarithm():
    huge = {**NETWORK, "weight_norm": 100}
    assert bounds.solution_bound(**huge) == math.inf
    assert bounds.log_solution_bound(**huge) == pytest.approx(math.log(102) + 100**2)
    assert bounds.solution_bound(**{**huge, "initial_norm": 0, "bias_norm": 0}) == 0


def test_a_quoted_bound_shares_a_delta_that_is_too_small_to_divide():
    marion = {**MARION, "rows": 100, "dimension": 2, "delta": 1e-320}
    alone = bounds.printed_marion_resnet_slack(**marion)
    assert alone < bounds.printed_marion_resnet_slack(**marion, classes=128**2) < 1.01 * alone


def test_numpy_scalars_are_numbers():
    as_numpy = {name: np.float32(value) for name, value in NETWORK.items()}
    assert bounds.solution_bound(**as_numpy) == bounds.solution_bound(**NETWORK)


@pytest.mark.parametrize("name", FORMULAS)
def test_no_formula_drops_the_gradient_of_an_argument(name):
    formula = getattr(bounds, name)
    for key in inspect.signature(formula).parameters:
        with pytest.raises(InputError, match=rf"{key} needs a gradient.*nodegen\.penalty"):
            formula(**{key: torch.tensor(2.0, requires_grad=True) / 2})


def test_a_gradient_is_refused_in_a_list_or_by_position_and_a_detached_tensor_is_a_number():
    norms = torch.tensor([2.0, 3.0], requires_grad=True)
    for call in (
        lambda: bounds.field_constants(norms, [1, 1]),
        lambda: bounds.field_constants([1, 1], [1, norms[1]]),
        lambda: bounds.field_constants([1], [1], activation_lipschitz=norms[0]),
        lambda: bounds.round_up(norms[0]),
    ):
        with pytest.raises(InputError, match=r"nodegen\.penalty"):
            call()
    detached = {**NETWORK, "weight_norm": norms[0].detach()}
    assert bounds.solution_bound(**detached) == bounds.solution_bound(**NETWORK)


@pytest.mark.parametrize(
    ("name", "given_arguments", "condition"),
    [
        ("solution_bound", {**NETWORK, "horizon": -1}, "horizon must be"),
        ("solution_bound", {**NETWORK, "weight_norm": math.nan}, "weight_norm must be"),
        ("solution_bound", {**NETWORK, "layers": 1.5}, "layers must be a whole"),
        ("solution_bound", {**NETWORK, "bias_norm": "1"}, "bias_norm must be"),
        ("confidence_term", {"rows": 0, "loss_cap": 1}, "rows must be"),
        ("confidence_term", {"rows": 9, "loss_cap": 1, "delta": 1}, "between 0 and 1"),
        ("field_constants", {"weight_norms": [1, 1], "bias_norms": [1]}, "for each layer"),
        ("printed_solution_bound", {**NETWORK, "weight_norm": 0}, "divides by weight_norm"),
        ("printed_cover_bits", {"horizon": 1, "solution": 1, "radius": 2}, "radius <= horizon"),
        (
            "printed_rademacher",
            {"rows": 24, "dimension": 1, "horizon": 1, "solution": 1},
            "size >= 36",
        ),
        ("printed_marion_ode_slack", BASIS, "rows >= 9"),
        ("printed_marion_ode_slack", {**BASIS, "basis_lipschitz": 0.5}, "basis_lipschitz >= 1"),
        ("printed_marion_resnet_slack", {**MARION, "dimension": 2}, "rows >= 9"),
        ("printed_margin_slack", MARGIN, "blocks >= weight_norm"),
    ],
)
def test_a_value_out_of_range_names_the_condition(name, given_arguments, condition):
    with pytest.raises(InputError, match=condition):
        getattr(bounds, name)(**given_arguments)


@pytest.mark.parametrize("target", [10, 0.5, 0.01, 1e-12])
def test_rows_needed_inverts_a_slack(target):
    slack = partial(bounds.confidence_term, loss_cap=1, delta=0.05)
    expected = math.floor(math.log(20) / (2 * target**2)) + 1
    assert bounds.rows_needed(slack, target=target) == pytest.approx(expected, rel=1e-10)


def test_rows_needed_keeps_to_its_range():
    slack = partial(bounds.confidence_term, loss_cap=1)
    assert bounds.rows_needed(slack, target=1, fewest=50) == 50
    assert bounds.rows_needed(slack, target=1e-40) == math.inf


def test_a_measured_norm_is_rounded_up_and_never_down():
    for norm in np.geomspace(0.01, 1000, 200):
        assert bounds.round_up(norm) in bounds.GRID
        assert norm <= bounds.round_up(norm) < 1.1 * norm
    assert bounds.round_up(0) == bounds.GRID[0]
    assert bounds.round_up(bounds.GRID[-1] * 1.001) == math.inf
    with pytest.raises(InputError, match="norm must be"):
        bounds.round_up(math.nan)
