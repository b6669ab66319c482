"""From the errors of a table's fit to bounds, for rows or for subjects."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from nodegen._core.errors import InputError
from nodegen._core.losses import capped, lengths
from nodegen._core.validation import CAP
from nodegen.certificates.betting import risk_bound
from nodegen.certificates.losses import Errors, constant_risk
from nodegen.certificates.results import Bound, Certificate, certificate_from, held_out_bounds
from nodegen.tables._certifying.agreement import label_means
from nodegen.tables._certifying.splitting import Split
from nodegen.tables._fitting.choice import Fit
from nodegen.tables.table import Table

#: The default cap is the distance from their median within which this share of the rows lie.
WITHIN_CAP = 0.95
#: A time this share of the span outside it is its end, rounded.
ROUNDING = 1e-9
#: The best constant for subjects of unequal sizes is sought on this many evenly drawn rows.
CONSTANT_ROWS = 100_000
INDEPENDENT_ROWS = "The rows are independent draws from the source of the new row."
RANDOM_TIMES = (
    "The times are random draws, like the new time, and the errors about the curve are independent."
)
INDEPENDENT_SUBJECTS = "The subjects are independent draws from the source of the new subject."
FOUND_SUBJECTS = (
    "The sets of rows that were found to agree are the true subjects. If instead the rows are "
    "independent, the bound holds for a new row."
)
ONE_RUN = (
    "This is the only run on these rows. To pick the best of k seeds, caps or sets of columns, "
    "give each run delta / k."
)


def _default_cap(y: np.ndarray) -> float:
    distances = lengths(y - np.median(y, axis=0))
    reach = np.quantile(distances, WITHIN_CAP) or distances.max() or 1
    return CAP.checked("The spread of the values", float(f"{reach:.2g}"))


def _at_least(bound: Bound, floors: dict[str, float]) -> Bound:
    """A bound that is raised stays true, however the rows chose to raise it."""
    name = max(floors, key=lambda name: floors[name])
    if (bound.value or 0) >= floors[name]:
        return bound
    return replace(bound, value=floors[name], note=f"{bound.note} Raised to {name}.".strip())


@dataclass(frozen=True)
class Certifier:
    """Certifies a fit from the held-out rows of one split."""

    table: Table
    fit: Fit
    predictions: np.ndarray
    split: Split
    #: A code for each row's subject, or None if the unit is a row.
    subjects: np.ndarray | None
    #: Where the subjects were found and not named, the rows that were held out before the search.
    unsearched: np.ndarray | None
    delta: float
    loss_cap: float | None

    def _predict(self, new: Any) -> np.ndarray:
        """The fit, for times or inputs as the file has them."""
        rows = self.table.encode(new)
        if times := self.table.times:
            span = self.table.x.max()
            if (outside := np.abs(rows[:, 0] - span / 2) > span * (0.5 + ROUNDING)).any():
                raise InputError(
                    f"The time in row {outside.argmax() + 1:,} lies outside the record, which runs "
                    f"from {times.shown(0)} to {times.shown(span)}. The fit does not forecast: "
                    "give times in that span."
                )
        return self.fit.predict(rows)

    def _described(self, part: slice) -> str:
        names, methods = dict.fromkeys(self.fit.names[part]), self.fit.methods
        chosen = "; ".join(f"a {name} ({methods[name]})" for name in names)
        return f"{chosen}. It was chosen on the training rows, among: {', '.join(methods)}."

    def _errors(self, distances: np.ndarray, rows: np.ndarray, cap: float) -> Errors:
        if self.subjects is None:
            return Errors(distances[rows], cap)
        labels = pd.factorize(self.subjects[rows])[0]
        return Errors(distances[rows], cap, lambda each: label_means(labels, each[:, None])[:, 0])

    def _constant_risk(self, y: np.ndarray, cap: float) -> float:
        rows = self.split.held_out
        if self.subjects is not None:
            sizes = np.bincount(self.subjects)[self.subjects[rows]]
            if np.ptp(sizes):
                ends = np.cumsum(1 / sizes)
                draws = (np.arange(CONSTANT_ROWS) + 0.5) * ends[-1] / CONSTANT_ROWS
                rows = rows[np.searchsorted(ends, draws)]
        return constant_risk(y[rows], cap)

    def _wording(self) -> tuple[str, tuple[str, ...]]:
        if self.subjects is not None:
            found = (FOUND_SUBJECTS,) * (self.unsearched is not None)
            return "a new subject", (INDEPENDENT_SUBJECTS, *found, ONE_RUN)
        if self.table.times:
            covers = "a new time in the span, if times are random and errors independent,"
            return covers, (RANDOM_TIMES, ONE_RUN)
        return "a new row", (INDEPENDENT_ROWS, ONE_RUN)

    def certificate(self, part: slice, share: float) -> Certificate:
        """The certificate for a part of the value columns, which spends ``share`` of delta."""
        y = self.table.y[:, part]
        cap = self.loss_cap or _default_cap(y[self.split.training])
        held_out, delta = self.split.held_out, share * self.delta
        unit = "row" if self.subjects is None else "subject"
        distances = lengths(y - self.predictions[:, part])
        errors = self._errors(distances, held_out, cap)
        whole = self._errors(distances, np.arange(len(y)), cap).losses.mean()
        floors = {f"the mean loss over all the table's {unit}s": min(float(whole), cap)}
        if self.unsearched is not None:
            for_rows = risk_bound(capped(distances[self.unsearched], cap), cap=cap, delta=delta)
            floors["the bound for independent rows"] = for_rows
        covers, assumptions = self._wording()
        bounds = held_out_bounds(errors.losses, cap, delta, f"{unit}s")
        return certificate_from(
            errors,
            [_at_least(bound, floors) for bound in bounds],
            delta=self.delta,
            baseline_risk=self._constant_risk(y, cap),
            training_rows=len(self.split.training),
            held_out_rows=len(held_out),
            predictor=self._described(part),
            assumptions=assumptions,
            predict=lambda new: self._predict(new)[:, part],
            covers=covers,
            unit=unit,
        )
