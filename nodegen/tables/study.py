"""Split a table at random, fit a neural ODE to one part, and certify it on the other."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nodegen.certificates.curves import certify_curve
from nodegen.certificates.inputs import CAP, column
from nodegen.certificates.losses import capped_losses, lengths
from nodegen.certificates.maps import certify_map
from nodegen.certificates.results import INDEPENDENT, Certificate
from nodegen.fitting import fit_curve, fit_line, fit_map, fit_spline
from nodegen.settings.rules import SEED
from nodegen.tables.options import DELTA, LOSS_CAP
from nodegen.tables.reading import Table

HELD_OUT_SHARE = 0.3
#: The default cap is the distance from their median within which this share of the rows lie.
WITHIN_CAP = 0.95
#: The curve is solved this many average gaps past the first and the last training time.
SPARE_GAPS = 3
#: The share of the work that is done when the fit ends, and when the certificate does.
FITTED, CERTIFIED = 0.7, 0.9
ROWS_AT_ONCE = 20_000
ONE_RUN = (
    "This is the only run on these rows. To pick the best of k seeds, caps or sets of columns, "
    "give each run delta / k."
)

Progress = Callable[[float], None]


@dataclass(frozen=True, repr=False)
class TableCertificate:
    """A neural ODE that was fitted to a table, and its certificate.

    Attributes:
        table: The rows.
        held_out: For each row, whether it was kept from the fit.
        certificate: Its ``predict`` takes rows like those of ``table.x``.
        predictions: The ODE's prediction for each row.
        rival: The name of the classical method that was fitted to the same training rows.
        rival_predictions: That method's prediction for each row.
        seed: The seed of the split and the fit.
    """

    table: Table
    held_out: np.ndarray
    certificate: Certificate
    predictions: np.ndarray
    rival: str
    rival_predictions: np.ndarray
    seed: int

    def held_out_error(self, predictions: np.ndarray) -> float:
        """The mean distance from ``predictions`` to the held-out values, with no cap."""
        return float(lengths((self.table.y - predictions)[self.held_out]).mean())

    @property
    def record_risk(self) -> float:
        """The mean capped loss over all the rows."""
        cap = self.certificate.loss_cap
        return float(capped_losses(self.table.y, self.predictions, cap).mean())

    @property
    def scope(self) -> str:
        """What the guarantee means for a table that is one record, in words."""
        covered = f"the mean loss over this record's {len(self.table.y):,} rows"
        if self.table.times:
            return (
                "The rows of a time series are not independent draws. What a random split "
                f"certifies is {covered}, not forecasts or unrecorded times."
            )
        return (
            "A new row must come from the same source as these, independently. Where rows depend "
            f"on each other, a random split certifies only {covered}."
        )

    def to_dict(self) -> dict[str, Any]:
        """The certificate's own entries and the table's, as plain values that JSON can hold."""
        table = self.table
        return {
            "file": table.source,
            "kind": "curve" if table.times else "map",
            "inputs": list(table.input_names),
            "values": list(table.value_names),
            "rows": len(table.y),
            "incomplete_rows": table.incomplete_rows,
            "seed": self.seed,
            **self.certificate.to_dict(),
            "scope": self.scope,
            "record_risk": self.record_risk,
            "held_out_error": self.held_out_error(self.predictions),
            "rival": self.rival,
            "rival_error": self.held_out_error(self.rival_predictions),
        }


def _split(table: Table, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The training rows and the held-out ones. Sorting makes the file's order irrelevant."""
    ordered = np.lexsort((*table.y.T, *table.x.T))
    shuffled = np.random.default_rng(seed).permutation(ordered)
    count = round(HELD_OUT_SHARE * len(shuffled))
    return shuffled[count:], shuffled[:count]


def _default_cap(y: np.ndarray) -> float:
    distances = lengths(y - np.median(y, axis=0))
    reach = np.quantile(distances, WITHIN_CAP) or distances.max() or 1
    return CAP.checked("The spread of the values", float(f"{reach:.2g}"))


def _curve(
    table: Table, training: np.ndarray, held_out: np.ndarray, progress: Progress, **loss: Any
) -> tuple[Certificate, np.ndarray]:
    t, y = table.x[:, 0], table.y
    first, last = t[training].min(), t[training].max()
    spare = SPARE_GAPS * (last - first) / len(np.unique(t[training])) or 1

    # The held-out times must not choose the span, so the curve stands still outside it.
    def places(times: Any) -> np.ndarray:
        return ((column("t", times) - first + spare) / (last - first + 2 * spare)).clip(0, 1)

    u = places(t)
    fit = fit_curve(u[training], y[training], lambda share: progress(FITTED * share))
    found = certify_curve(
        fit.field,
        fit.z0,
        None,
        None,
        span=(0, 1),
        held_out=(u[held_out], y[held_out]),
        readout=fit.readout,
        **loss,
    )
    progress(CERTIFIED)
    described = (
        f"{found.predictor} The field is z' = A z + W sin(w t + p), with "
        f"{len(fit.field.frequencies):,} sine units. Its time runs from just before the first "
        "training row to just after the last, and the curve stands still outside that span."
    )
    certificate = replace(found, predictor=described, predict=lambda t: found.predict(places(t)))
    return certificate, fit_spline(u[training], y[training])(u)


def _map(
    table: Table,
    training: np.ndarray,
    held_out: np.ndarray,
    progress: Progress,
    seed: int,
    **loss: Any,
) -> tuple[Certificate, np.ndarray]:
    x, y = table.x, table.y
    model = fit_map(x[training], y[training], seed, lambda share: progress(FITTED * share))
    found = certify_map(
        model,
        held_out=(x[held_out], y[held_out]),
        progress=lambda share: progress(FITTED + (CERTIFIED - FITTED) * share),
        **loss,
    )
    described = (
        f"a linear read-out of a neural ODE with {model.decode.in_features} states, which the "
        f"scaled inputs start. It is solved on [0, 1] by the Runge-Kutta method with step "
        f"{1 / model.steps:g}, for each row alone."
    )
    if not model.output.weight.any():
        described += " No flow did clearly better than a linear fit, so the field is zero."
    return replace(found, predictor=described), fit_line(x[training], y[training])(x)


def certify_table(
    table: Table,
    *,
    loss_cap: float | None = None,
    delta: float = 0.05,
    seed: int = 0,
    independent: bool = False,
    progress: Progress = lambda share: None,
) -> TableCertificate:
    """Fit a neural ODE to a random 70% of the rows, and certify it on the others.

    Args:
        table: From ``read_table``. With a time column it gets a curve, and else a map.
        loss_cap: The most that one row's error counts, in the values' units. The default is the
            distance from their median within which 95% of the training values lie.
        delta: The chance that the certificate is wrong.
        seed: Seeds the split and the fit.
        progress: Called with the share of the work that is done.
    """
    delta, seed = DELTA.checked("delta", delta), SEED.checked("seed", seed)
    training, held_out = _split(table, seed)
    cap = _default_cap(table.y[training]) if loss_cap is None else loss_cap
    cap = LOSS_CAP.checked("loss_cap", cap)
    progress(0)
    if table.times:
        found, rival = _curve(table, training, held_out, progress, loss_cap=cap, delta=delta)
    else:
        found, rival = _map(table, training, held_out, progress, seed, loss_cap=cap, delta=delta)
    predictions = np.empty_like(table.y)
    for start in range(0, len(predictions), ROWS_AT_ONCE):
        progress(CERTIFIED + (1 - CERTIFIED) * start / len(predictions))
        part = slice(start, start + ROWS_AT_ONCE)
        predictions[part] = found.predict(table.x[part])
    # The record's mean loss is known exactly, so the bound covers it whatever the rows' law.
    record = float(capped_losses(table.y, predictions, cap).mean())
    certificate = replace(
        found,
        bounds=tuple(replace(b, value=max(b.value or 0, record)) for b in found.bounds),
        training_rows=len(training),
        assumptions=(ONE_RUN,) if table.times else (INDEPENDENT, ONE_RUN),
        covers="a random row of this record" if table.times else found.covers,
    )
    progress(1)
    return TableCertificate(
        table=table,
        held_out=np.isin(np.arange(len(table.y)), held_out),
        certificate=certificate,
        predictions=predictions,
        rival="smoothing spline" if table.times else "linear regression",
        rival_predictions=rival,
        seed=seed,
    )
