"""The held-out bounds, against closed forms and exact failure probabilities."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats

from nodegen import InputError, risk_bound
from nodegen.certificates import kl_bound
from nodegen.certificates.betting import best_bet

LOSSES = st.lists(st.floats(0, 1), min_size=1, max_size=60)


def test_the_kl_bound_has_its_reference_values():
    assert kl_bound(np.zeros(30), cap=1) == pytest.approx(0.0950338529)
    assert kl_bound(np.full(500, 0.6), cap=2) == pytest.approx(0.70323702)


@pytest.mark.parametrize("loss", [0, 0.3, 0.9])
def test_equal_losses_leave_room_only_for_a_rare_loss_at_the_cap(loss):
    share = 1 - (1 - loss) * 0.05 ** (1 / 50)
    assert risk_bound([7 * loss] * 50, cap=7) == pytest.approx(7 * share)


def test_it_is_the_mean_at_which_the_best_bet_first_pays():
    losses, fractions = np.arange(100) / 200, np.linspace(0, 1, 5001)[:, None]

    def log_wealth(mean):
        return np.log(1 - fractions + fractions * (1 - losses) / (1 - mean)).sum(axis=1).max()

    expected = optimize.brentq(lambda mean: log_wealth(mean) - math.log(20), 0.25, 0.9)
    assert risk_bound(losses, cap=1) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("values", [(0, 0.5, 1), (0.2, 0.3, 1), (0.05, 0.6, 0.9)])
@pytest.mark.parametrize(("rows", "delta"), [(3, 0.3), (15, 0.05)])
def test_the_exact_chance_of_failure_is_at_most_delta(values, rows, delta):
    counts = np.array([c for c in itertools.product(range(rows + 1), repeat=3) if sum(c) == rows])
    found = np.array([risk_bound(np.repeat(values, c), cap=1, delta=delta) for c in counts])
    laws = np.random.default_rng(0).dirichlet([0.5] * 3, 500)
    worst = max(stats.multinomial.pmf(counts, rows, p)[found < p @ values].sum() for p in laws)
    assert delta / 4 < worst <= delta


@settings(derandomize=True, deadline=None)
@given(LOSSES, st.floats(1e-9, 0.9), st.sampled_from([1e-12, 1, 7e9]))
def test_it_lies_between_the_mean_and_kl_in_any_unit_and_order(losses, delta, unit):
    found = risk_bound(losses, cap=1, delta=delta)
    assert np.mean(losses) - 1e-12 <= found <= kl_bound(losses, cap=1, delta=delta) <= 1
    again = risk_bound(unit * np.array(losses[::-1]), cap=unit, delta=delta)
    assert again == pytest.approx(unit * found, rel=1e-6)


def test_a_loss_that_was_capped_in_single_precision_counts_as_the_cap():
    losses = np.array([0, 0, 0, 0.1], np.float32)
    assert float(losses.max()) > 0.1
    assert risk_bound(losses, cap=0.1) == risk_bound([0, 0, 0, 0.1], cap=0.1)


def test_many_coin_flips_get_a_timid_stake_and_the_normal_slack():
    bound, stake = best_bet(np.array([0.0, 1]), rate=2e-8)
    assert (bound - 0.5, stake) == pytest.approx((1e-4, 4e-4), rel=1e-2)


@pytest.mark.parametrize("form", [tuple, np.array, pd.Series, pd.DataFrame, torch.tensor])
def test_any_container_of_whole_numbers_will_do(form):
    assert risk_bound(form([0, 1, 2, 0]), cap=3) == risk_bound([0.0, 1.0, 2.0, 0.0], cap=3.0)


@pytest.mark.parametrize(
    ("losses", "options", "cause"),
    [
        ([], {}, "empty"),
        ([0.1, math.nan], {}, "NaN.*index 1"),
        ([0.1, 1.5], {}, "between 0 and cap"),
        ([0.5, -0.1], {}, "between 0 and cap"),
        (["0.1"], {}, "real numbers"),
        ([[0.1, 0.2]] * 2, {}, "one number for each row"),
        ([0.1], {"cap": 0}, "cap"),
        ([0.1], {"delta": 1}, "delta"),
    ],
)
def test_bad_input_is_named(losses, options, cause):
    with pytest.raises(InputError, match=cause):
        risk_bound(losses, **{"cap": 1} | options)


def test_a_missing_loss_in_a_nullable_array_is_refused():
    with pytest.raises(InputError, match="holds NaN"):
        risk_bound(pd.array([0.1, None], dtype="Float64"), cap=1)


def test_masked_losses_are_left_out():
    losses = np.ma.masked_array(np.tile([1.0, 0, 0], 30), np.tile([False, True, True], 30))
    assert risk_bound(losses, cap=1) == kl_bound(losses, cap=1) == pytest.approx(1)
