"""The noisy circle: its true risk, and the ladder of bounds on it."""

import re

import numpy as np
import pandas as pd
import pytest

from nodegen import circle
from nodegen.certificates.losses import capped_losses


def test_the_true_risk_on_the_circle_agrees_with_sampling():
    t, y = circle.sample(400_000, np.random.default_rng(0))
    sampled = capped_losses(y, 0.5 * circle.centre(t + 1), 2).mean() / 2
    assert circle.true_risk(lambda t: 0.5 * circle.centre(t + 1)) == pytest.approx(sampled, 3e-3)
    assert circle.true_risk(circle.centre) == pytest.approx(0.313309, abs=1e-6)
    assert circle.best_constant_risk() == pytest.approx(0.5535, abs=1e-4)


def test_the_ladder_on_the_circle_meets_its_targets():
    rungs = circle.ladder(2000).set_index("bound")
    slack = rungs.value - rungs.mean_loss
    assert (rungs.parameters == 10_602).all()
    assert (rungs.value > rungs.true_risk).all()
    assert rungs.value[~rungs.held_out].is_monotonic_decreasing
    assert rungs.value["description length"] < 0.36
    assert slack["held-out betting"] < slack["held-out kl"] / 2
    assert "10,602 parameters" in circle.headline(rungs.reset_index())


@pytest.mark.parametrize(
    ("values", "sentence"),
    [
        ((1.01e8, 0.9, 0.3411, 0.3201), r"1.1×10⁸\*\*\. .* \*\*0.342\*\*, .* \*\*0.321\*\*"),
        ((-5, 0.9, 1.2, 1), r"no risk can be.* \*\*0.900\*\*, .* certify nothing below 1"),
        ((np.nan, 3, 0.9991, 0.5), "does not apply. The same rows certify nothing below 1"),
    ],
)
def test_the_headline_rounds_up_and_certifies_nothing_above_the_largest_loss(values, sentence):
    names = ["printed", "speed", "description length", "held-out betting"]
    rungs = pd.DataFrame({"bound": names, "value": values, "held_out": [False] * 3 + [True]})
    rungs = rungs.assign(rows=50, parameters=9, true_risk=0.3, constant_risk=0.5)
    assert re.search(sentence, circle.headline(rungs, 50))
