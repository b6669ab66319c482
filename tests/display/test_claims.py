import numpy as np
import pytest

from nodegen import display
from nodegen._core.errors import InputError


def test_a_failed_check_or_claim_raises(shown):
    with pytest.raises(display.CheckFailed, match="They differ"):
        display.check(np.False_, "They differ.")
    with pytest.raises(display.CheckFailed, match=r"theorem-A\.1"):
        display.claim("theorem-A.1", "So.", verdict="holds", passed=np.False_, evidence="No.")
    assert shown[0][1]["nodegen"]["claim"]["passed"] is False


@pytest.mark.parametrize(
    ("id", "verdict", "passed"),
    [
        ("Lemma 1", "holds", True),
        ("lemma-1", "true", True),
        ("lemma-1", "holds", None),
        ("lemma-1", "quoted", True),
    ],
)
def test_a_malformed_claim_is_refused(id, verdict, passed):
    with pytest.raises(InputError):
        display.claim(id, "So.", verdict=verdict, passed=passed, evidence="Seen.")
