"""The closed forms against values from a separate, literal implementation."""

import math
import subprocess
import sys
from dataclasses import astuple

import pytest

import nodegen
from nodegen import bounds

LOSS = {"loss_lipschitz": 0.5, "loss_cap": 1}
FIELD = {"initial_norm": 1, "horizon": 0.5, "lipschitz": 4, "offset": 3}
COVER = {"horizon": 1, "solution": 6, "radius": 1}
CURVES = {"dimension": 2, "speed": 1.2, "horizon": 10}
GRID = {"rows": 2000, "classes": 64, **LOSS}
UNIT = {"horizon": 1, "solution": 1}
NETWORK = {"initial_norm": 1, "horizon": 1, "layers": 2, "weight_norm": 2, "bias_norm": 1}
MARION = {"rows": 1e4, "weight_norm": 0.5, "weight_rate": 3, "loss_lipschitz": 1}
DATA = {"input_norm": 1, "outcome_norm": 1}
MARGIN = {"dimension": 3, "blocks": 10, "weight_norm": 2, "input_norm": 1, "margin": 0.5}
DRIFT = {"classes": 8, "drift": 1, "time_cells": 40}

REFERENCE = [
    ("printed_solution_bound", {**NETWORK, "lipschitz": 4}, 136.495375),
    ("printed_cover_bits", {**COVER, "monotone": True}, 19.830075),
    ("printed_cover_bits", COVER, 87.66015),
    ("printed_rademacher", {"rows": 100, "dimension": 100, **UNIT}, -3739.78195),
    (
        "printed_slack",
        {"rows": 1e6, "dimension": 1, **UNIT, "loss_lipschitz": 1, "loss_cap": 1},
        0.163126284,
    ),
    (
        "printed_marion_ode_slack",
        {**MARION, **DATA, "basis": 2, "basis_lipschitz": 2, "basis_size": 1},
        45.6134807,
    ),
    (
        "printed_marion_resnet_slack",
        {**MARION, **DATA, "dimension": 2, "activation_lipschitz": 2},
        137.423166,
    ),
    ("printed_margin_slack", {"rows": 1e4, **MARGIN}, 1.04412603),
    ("resnet_arc", {**FIELD, "blocks": 10}, 10.0855387),
    ("variation_cover_bits", {**COVER, "monotone": True}, 12),
    ("variation_cover_bits", COVER, 48),
    ("dudley_complexity", {"rows": 10, **CURVES, "initial_norm": 1, "size": 1.5}, 8.48528137),
    ("dudley_slack", {**GRID, **CURVES, "initial_norm": 1, "size": 1.5}, 5.76111306),
    ("kappa", {"dimension": 100}, 12.5018482),
    ("arc_slack", {**GRID, "dimension": 2, "arc": 11}, 0.588694834),
    (
        "speed_slack",
        {**GRID, **CURVES, "anchor_norm": 1, "anchor": "mid", "times": "uniform"},
        0.276108319,
    ),
    ("speed_slack", {**GRID, **CURVES, "anchor_norm": 1}, 0.498905437),
    ("map_sensitivity", {**FIELD, "horizon": 0.6, "layers": 2}, 92.5946816),
    (
        "map_sensitivity",
        {**FIELD, "layers": 2, "output_weight_norm": 2, "output_bias_norm": 1},
        143.586594,
    ),
    ("map_slack", {"rows": 1e5, "parameters": 252, "sensitivity": 50, **LOSS}, 0.117489335),
    ("map_slack", {"rows": 1e7, "parameters": 12, "sensitivity": 5, **LOSS, **DRIFT}, 0.0785938609),
]


@pytest.mark.claim("lemma-5.7", function="bounds.printed_rademacher")
@pytest.mark.parametrize(("name", "arguments", "expected"), REFERENCE)
def test_reference_value(name, arguments, expected):
    assert getattr(bounds, name)(**arguments) == pytest.approx(expected, rel=1e-8)


def test_field_constants_and_growth():
    constants = bounds.field_constants([2, 3], [1, 0.5], activation_lipschitz=0.5, linear_last=True)
    assert astuple(constants) == (3, 2)
    expected = (18.4726402, 12.1808482, 51.7233927)
    assert astuple(bounds.growth(**FIELD)) == pytest.approx(expected, rel=1e-8)


def test_solution_bound_by_hand():
    assert nodegen.solution_bound(**NETWORK) == pytest.approx((1 + 3) * math.exp(4))
    drifting = {**NETWORK, "weight_norm": 1.5, "weight_rate": 0.5, "bias_norm": 0, "bias_rate": 1}
    assert bounds.log_solution_bound(**drifting) == pytest.approx(math.log(4) + 4)


def test_importing_loads_neither_torch_nor_numpy():
    code = "import sys, nodegen.bounds; print({'torch', 'numpy'} & set(sys.modules))"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert run.stdout.strip() == "set()"
