"""Certificates for a map x -> y, from held-out rows."""

from typing import Any

from nodegen._core.arrays import as_outcomes, as_rows
from nodegen._core.losses import lengths
from nodegen._core.progress import ProgressCallback
from nodegen._core.validation import CAP, DELTA
from nodegen.certificates import _inputs, _repeats
from nodegen.certificates._models.rowwise import rowwise
from nodegen.certificates._models.running import preserved
from nodegen.certificates.losses import Errors, constant_risk
from nodegen.certificates.results import (
    HELD_OUT,
    INDEPENDENT,
    Certificate,
    certificate_from,
    held_out_bounds,
)

FIXED = "The loss cap, delta and any scaling of y were chosen without the held-out rows."


def certify_map(
    model: Any,
    *,
    held_out: Any,
    loss_cap: float,
    delta: float = 0.05,
    progress: ProgressCallback | None = None,
) -> Certificate:
    """Bound the expected loss ``min(|y - model(x)|, loss_cap)`` on a new row.

    The certified predictor is a copy of the model in evaluation mode, run on each row alone, so
    that an adaptive solver or batch statistics cannot couple the rows.

    Args:
        model: A module or function from a batch of inputs to a batch of predictions. It is left
            as it was.
        held_out: Rows ``(x, y)`` that played no part in training or choosing the model.
        loss_cap: The largest loss, in the units of ``y``, chosen without those rows.
        delta: The chance that the certificate is wrong.
        progress: Called with the share of the rows that are done.

    Raises:
        InputError: An argument is bad, rows are repeated, or the model is random, fails on a row
            or needs too much work.
    """
    cap, delta = CAP.checked("loss_cap", loss_cap), DELTA.checked("delta", delta)
    given, values = _inputs.pair("held_out", held_out, "(x, y)")
    x = as_rows("held_out's x", given, finite=False)
    shaped = as_outcomes("held_out's y", values, len(x))
    y = shaped.reshape(len(x), -1)
    _repeats.check_not_pasted("held_out's rows", x, y)
    predictor = rowwise(model, given, x, shaped.shape[1:])
    with preserved(predictor.model.function):
        errors = Errors(lengths(y - predictor.run(x, progress)), cap)
        predictor.fingerprint.check_steady(predictor.model)
    return certificate_from(
        errors,
        held_out_bounds(errors.losses, cap, delta),
        delta=delta,
        baseline_risk=constant_risk(y, cap),
        training_rows=0,
        held_out_rows=len(y),
        predictor=(
            "the model in evaluation mode, with its own solver and steps, run on each row alone "
            f"in {predictor.model.precision}."
        ),
        assumptions=(INDEPENDENT, FIXED, HELD_OUT),
        predict=predictor,
    )
