"""Every function that takes a span reads it by one rule."""

import math
from functools import partial

import pytest
import torch

from nodegen import InputError, certify_curve, lipschitz_bound, penalty

WEIGHT = torch.tensor([[0.5]], requires_grad=True)


def field(t, z):
    return torch.nn.functional.linear(z, WEIGHT)


@pytest.mark.parametrize("span", [3, (0, 1, 2), (0, math.nan), (0, math.inf), (-1e308, 1e308)])
def test_a_bad_span_gets_the_same_refusal_everywhere(span):
    messages = set()
    for function in (lipschitz_bound, penalty, partial(certify_curve, t=[0], y=[1], loss_cap=1)):
        with pytest.raises(InputError, match="span") as refusal:
            function(field, [1.0], span=span)
        messages.add(str(refusal.value))
    assert len(messages) == 1


def test_a_field_can_be_bounded_at_one_time():
    assert lipschitz_bound(lambda t, z: t * z, [1.0], (3, 3)) == pytest.approx(3)


def test_an_end_may_be_a_tensor_that_is_being_trained():
    end = torch.tensor(4.0, requires_grad=True)
    assert penalty(field, [1.0], (0, end)).item() == pytest.approx(2)
