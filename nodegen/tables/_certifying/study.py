"""Split a table at random, fit one part, and certify the fit on the other."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nodegen._core.errors import InputError
from nodegen._core.validation import DELTA, LOSS_CAP, SEED, Flag
from nodegen.certificates.losses import lengths
from nodegen.certificates.results import Certificate
from nodegen.tables._certifying.judging import Certifier
from nodegen.tables._certifying.splitting import (
    Split,
    shuffle,
    split_again,
    split_groups,
    split_rows,
)
from nodegen.tables._certifying.subjects import Subjects, agreeing_columns, find_subjects
from nodegen.tables._fitting.choice import Fit, OnProgress
from nodegen.tables._fitting.curves import fit_curve
from nodegen.tables._fitting.maps import fit_map
from nodegen.tables.result import TableCertificate
from nodegen.tables.table import Table

#: The default cap is the distance from their median within which this share of the rows lie.
WITHIN_CAP = 0.95
#: The share of the work that is done when the fit ends, and when a second one does.
FITTED, REFITTED = 0.8, 0.98
#: A time this share of the span outside it is its end, rounded.
ROUNDING = 1e-9


def _default_cap(y: np.ndarray) -> float:
    distances = lengths(y - np.median(y, axis=0))
    reach = np.quantile(distances, WITHIN_CAP) or distances.max() or 1
    return LOSS_CAP.checked("The spread of the values", float(f"{reach:.2g}"))


def _fit(
    table: Table, rows: np.ndarray, subjects: Subjects | None, seed: int, progress: OnProgress
) -> Fit:
    x, y, codes = table.x[rows], table.y[rows], subjects.codes[rows] if subjects else None
    if table.times:
        return fit_curve(x, y, codes, progress)
    return fit_map(x, y, codes, seed, progress)


def _split_found(rows: Split, subjects: Subjects, random: np.random.Generator) -> Split:
    split = split_again(rows, subjects.codes, random)
    if not (len(split.training) and len(split.held_out)):
        raise InputError(
            f"Rows that share {subjects.shared} agree too well to be independent. Name the "
            "subjects with --group, or give --independent if every row is a separate draw."
        )
    return split


def _predictor(table: Table, fit: Fit) -> Callable[[Any], np.ndarray]:
    """The fit, for times or inputs as the file has them."""

    def predict(new: Any) -> np.ndarray:
        rows = table.encode(new)
        if table.times:
            span = table.x.max()
            if (outside := np.abs(rows[:, 0] - span / 2) > span * (0.5 + ROUNDING)).any():
                first, last = table.times.shown(0), table.times.shown(span)
                raise InputError(
                    f"The time in row {outside.argmax() + 1:,} lies outside the record, which runs "
                    f"from {first} to {last}. The fit does not forecast: give times in that span."
                )
        return fit.predict(rows)

    return predict


def _described(fit: Fit, names: tuple[str, ...]) -> str:
    chosen = "; ".join(f"a {name} ({fit.methods[name]})" for name in dict.fromkeys(names))
    return f"{chosen}. It was chosen on the training rows, among: {', '.join(fit.methods)}."


def _certificates(
    table: Table, fit: Fit, predictions: np.ndarray, certifier: Certifier, loss_cap: float | None
) -> tuple[Certificate, dict[str, Certificate]]:
    """The certificate for all the value columns and, if they are several, one for each."""
    predict, count = _predictor(table, fit), len(table.value_names)

    def certificate(part: slice, share: float) -> Certificate:
        y = table.y[:, part]
        cap = loss_cap or _default_cap(y[certifier.split.training])
        words = _described(fit, fit.names[part])
        return certifier.certificate(
            y, predictions[:, part], cap, share, words, lambda new: predict(new)[:, part]
        )

    if count == 1:
        return certificate(slice(None), 1), {}
    return certificate(slice(None), 1 / 2), {
        name: certificate(slice(k, k + 1), 1 / (2 * count))
        for k, name in enumerate(table.value_names)
    }


def certify_table(
    table: Table,
    *,
    loss_cap: float | None = None,
    delta: float = 0.05,
    seed: int = 0,
    independent: bool = False,
    progress: OnProgress = lambda share: None,
) -> TableCertificate:
    """Fit a random 70% of the rows or subjects, and certify the fit on the others.

    If the table has no groups but its rows agree as a subject's do, the bound is for a new subject.

    Args:
        table: From ``read_table``. With a time column it gets a curve, and else a map.
        loss_cap: The most that one row's error counts, in the values' units. The default is the
            distance from their median within which 95% of the training values lie.
        delta: The chance that any of the bounds is wrong.
        seed: Seeds the split and the fit, together with the rows themselves.
        independent: Take every row as a separate draw, and look for no subjects.
        progress: Called with the share of the work that is done.

    Raises:
        InputError: An argument is bad, or rows repeat and leave no subject to hold out.
    """
    delta, seed = DELTA.checked("delta", delta), SEED.checked("seed", seed)
    loss_cap = None if loss_cap is None else LOSS_CAP.checked("loss_cap", loss_cap)
    if Flag().checked("independent", independent) and table.groups is not None:
        raise InputError("Rows in groups are not independent. Give --group or --independent.")
    progress(0)
    order, random = shuffle(table, seed)
    split, subjects, unsearched = split_rows(order), None, None
    if table.groups is not None:
        split = split_groups(table.groups, order, random)
        subjects = Subjects(table.groups, f"a value of {table.group_name!r}")
    fit = _fit(table, split.training, subjects, seed, lambda share: progress(FITTED * share))
    predictions = fit.predict(table.x)
    agreeing: tuple[str, ...] = ()
    if subjects is None and not independent:
        agreeing = agreeing_columns(table, split.training, table.y - predictions)
        subjects = find_subjects(table, split.training, agreeing)
        if subjects:
            unsearched, split = split.held_out, _split_found(split, subjects, random)
            fit = _fit(
                table,
                split.training,
                subjects,
                seed,
                lambda share: progress(FITTED + (REFITTED - FITTED) * share),
            )
            predictions = fit.predict(table.x)
    codes = subjects.codes if subjects else None
    certifier = Certifier(split, codes, unsearched, bool(table.times), delta)
    certificate, columns = _certificates(table, fit, predictions, certifier, loss_cap)
    progress(1)
    return TableCertificate(
        table=table,
        training=np.isin(np.arange(len(order)), split.training),
        held_out=np.isin(np.arange(len(order)), split.held_out),
        certificate=certificate,
        columns=columns,
        subjects=subjects,
        agreeing=agreeing,
        fit=fit,
        predictions=predictions,
        rival_predictions=fit.baseline(table.x),
        seed=seed,
    )
