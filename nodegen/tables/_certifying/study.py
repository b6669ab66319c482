"""Split a table at random, fit one part, and certify the fit on the other."""

from functools import partial

import numpy as np

from nodegen._core.errors import InputError
from nodegen._core.progress import ProgressCallback, part_of, silent
from nodegen._core.validation import CAP, DELTA, SEED, Flag
from nodegen.tables._certifying import splitting
from nodegen.tables._certifying.judging import Certifier
from nodegen.tables._certifying.subjects import agreeing_columns, find_subjects
from nodegen.tables._fitting.choice import Fit
from nodegen.tables._fitting.curves import fit_curve
from nodegen.tables._fitting.maps import fit_map
from nodegen.tables.result import TableCertificate
from nodegen.tables.table import Table

#: The share of the work that is done when the fit ends, and when a second one does.
FITTED, REFITTED = 0.8, 0.98


def certify_table(
    table: Table,
    *,
    loss_cap: float | None = None,
    delta: float = 0.05,
    seed: int = 0,
    independent: bool = False,
    progress: ProgressCallback = silent,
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
    loss_cap = None if loss_cap is None else CAP.checked("loss_cap", loss_cap)
    if Flag().checked("independent", independent) and table.groups is not None:
        raise InputError("Rows in groups are not independent. Give --group or --independent.")

    def fitted(start: float, end: float) -> Fit:
        """A fit to the present split, while the share that is done goes from start to end."""
        rows = split.training
        x, y, codes = table.x[rows], table.y[rows], subjects.codes[rows] if subjects else None
        fit = fit_curve if table.times else partial(fit_map, seed=seed)
        return fit(x, y, codes, progress=part_of(progress, start, end))

    progress(0)
    order, random = splitting.shuffle(table, seed)
    split, subjects, unsearched = splitting.split_rows(order), None, None
    if table.groups is not None:
        split = splitting.split_groups(table.groups, order, random)
        subjects = splitting.Subjects(table.groups, f"a value of {table.group_name!r}")
    fit = fitted(0, FITTED)
    predictions = fit.predict(table.x)
    agreeing: tuple[str, ...] = ()
    if subjects is None and not independent:
        agreeing = agreeing_columns(table, split.training, table.y - predictions)
        if subjects := find_subjects(table, split.training, agreeing):
            unsearched, split = split.held_out, splitting.split_again(split, subjects, random)
            fit = fitted(FITTED, REFITTED)
            predictions = fit.predict(table.x)
    codes = subjects.codes if subjects else None
    certifier = Certifier(table, fit, predictions, split, codes, unsearched, delta, loss_cap)
    # Several columns share delta: half for their joint bound, and half for their own.
    names = table.value_names if len(table.value_names) > 1 else ()
    certificate = certifier.certificate(slice(None), 1 / 2 if names else 1)
    columns = {
        name: certifier.certificate(slice(k, k + 1), 1 / (2 * len(names)))
        for k, name in enumerate(names)
    }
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
