"""A table's fit and certificate, and what they mean in words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from nodegen._core.formatting import DIGITS, number
from nodegen._core.losses import capped, lengths
from nodegen.certificates.results import Certificate
from nodegen.tables._certifying.splitting import Subjects
from nodegen.tables._fitting.choice import CONSTANT, Fit
from nodegen.tables.table import Table

#: A fit has failed if its held-out loss is at least this share of the best constant's.
NO_GAIN = 0.95
#: That constant is fitted to the held-out rows, so on fewer subjects it beats even a good fit.
FEWEST_SUBJECTS = 5


def outcome(found: Certificate, models: Sequence[str]) -> str:
    """``failed``, ``unproved`` or ``useful``: how a fit and its bound compare with a constant."""
    fair = found.bounds[0].terms.get("subjects", FEWEST_SUBJECTS) >= FEWEST_SUBJECTS
    no_gain = found.empirical_risk >= NO_GAIN * found.baseline_risk
    if set(models) == {CONSTANT} or (fair and no_gain):
        return "failed"
    return "useful" if found.risk_bound < found.baseline_risk else "unproved"


@dataclass(frozen=True, repr=False)
class TableCertificate:
    """A fit to a table, and its certificate.

    Attributes:
        table: The rows.
        training: For each row, whether the fit saw it.
        held_out: For each row, whether it gave the held-out loss.
        certificate: Its ``predict`` takes times, dates or inputs as the file has them.
        columns: With several value columns, a certificate for each, by name. They and
            ``certificate`` hold together.
        subjects: The subjects that were named or found, or None if the unit is a row.
        agreeing: The unused columns within whose values the errors were seen to agree.
        fit: The methods that were tried and chosen.
        predictions: The fit's prediction for each row.
        rival_predictions: Those of the baseline, a classical method with the same training rows.
        seed: The seed of the split and the fit.
    """

    table: Table
    training: np.ndarray
    held_out: np.ndarray
    certificate: Certificate
    columns: Mapping[str, Certificate]
    subjects: Subjects | None
    agreeing: tuple[str, ...]
    fit: Fit
    predictions: np.ndarray
    rival_predictions: np.ndarray
    seed: int

    @property
    def model(self) -> str:
        """The name of the method that was chosen, or the names if the columns differ."""
        first, *others = names = dict.fromkeys(self.fit.names)
        return f"fit for each column ({', '.join(names)})" if others else first

    @property
    def rival(self) -> str:
        """The name of the baseline. ``baseline_risk`` is not its risk, but the best constant's."""
        return self.fit.baseline_name

    def held_out_error(self, predictions: np.ndarray) -> float:
        """The mean distance from ``predictions`` to the held-out values, with no cap."""
        return float(lengths((self.table.y - predictions)[self.held_out]).mean())

    @cached_property
    def _errors(self) -> np.ndarray:
        return lengths(self.table.y - self.predictions)

    @property
    def record_risk(self) -> float:
        """The mean capped loss over all the rows."""
        return float(capped(self._errors, self.certificate.loss_cap).mean())

    @property
    def outcome(self) -> str:
        """``failed``, ``unproved`` or ``useful``, as ``verdict`` explains."""
        return outcome(self.certificate, self.fit.names)

    @property
    def verdict(self) -> str:
        """Whether the fit is worth more than a constant, in words."""
        found = self.certificate
        losses = (
            f"held-out loss is {number(found.empirical_risk, DIGITS)}, against "
            f"{number(found.baseline_risk, DIGITS)} for the best constant"
        )
        if not np.ptp(self.table.y, axis=0).any():
            return "The values never change, so there is nothing to fit."
        return {
            "failed": f"The fit failed: it is no better than a constant, or hardly. Its {losses}.",
            "unproved": f"The fit's {losses}, but the bound is too loose to prove a gain.",
            "useful": f"The fit beats a constant. Its {losses}, and the bound is below that too.",
        }[self.outcome]

    @property
    def record(self) -> str:
        """What is known exactly of the rows in hand, in words."""
        cut = int((self._errors > self.certificate.loss_cap).sum())
        uncapped = (
            f" The cap cuts {cut:,} of them, and without it the mean error of all the rows is "
            f"{number(self._errors.mean(), DIGITS)}."
        )
        return (
            f"The mean loss over all the table's {len(self.table.y):,} rows, training rows "
            f"included, is {number(self.record_risk, DIGITS)}. That is computed, not inferred."
            f"{uncapped * bool(cut)}"
        )

    @property
    def scope(self) -> str:
        """What the guarantee covers and what it does not, in words."""
        table = self.table
        beyond = " It does not cover forecasts." * bool(table.times)
        hint = " If rows share a subject, a site or a batch, give --group for a bound on a new one."
        if self.agreeing:
            hint = (
                f" Errors agree within the values of {', '.join(map(repr, self.agreeing))}. The "
                "bound is for the same mix of those values: give --group for a bound on a new one."
            )
        if self.subjects is None and table.times:
            return (
                "The bound is for a new time drawn as the record's times were. It needs random "
                "times and independent errors, which a regular or drifting record need not have."
                f"{beyond}{hint * bool(self.agreeing)}"
            )
        if self.subjects is None:
            return f"A new row must come from the same source as these, independently.{hint}"
        meaning = (
            f"Rows that share {self.subjects.shared} are one subject, whose loss is the mean of "
            "its rows' losses. A new subject must come from the same source as these, "
            f"independently, and be measured as they were.{beyond}"
        )
        if table.groups is not None:
            return meaning
        return (
            f"The rows do not look independent: those that share {self.subjects.shared} agree "
            "too well. Each such set counts as one subject, whose loss is the mean of its rows' "
            "losses. Name the true subjects with --group, or give --independent if every row "
            f"is a separate draw.{beyond}"
        )

    def to_dict(self) -> dict[str, Any]:
        """The certificate's own entries and the table's, as plain values that JSON can hold."""
        table, subjects = self.table, self.subjects
        kept = ["risk_bound", "guarantee", "loss_cap", "empirical_risk", "baseline_risk"]
        kept += ["capped_rows", "uncapped_error"]
        columns = {name: found.to_dict() for name, found in self.columns.items()}
        return {
            "file": table.source,
            "kind": "curve" if table.times else "map",
            "inputs": list(table.input_names),
            "values": list(table.value_names),
            "group": table.group_name,
            "subjects": subjects and len(np.unique(subjects.codes)),
            "rows": len(table.y),
            "incomplete_rows": table.incomplete_rows,
            "reading": table.reading.to_dict(),
            "seed": self.seed,
            "model": self.model,
            "outcome": self.outcome,
            "verdict": self.verdict,
            **self.certificate.to_dict(),
            "column_bounds": {
                name: {key: found[key] for key in kept} | {"model": model}
                for (name, found), model in zip(columns.items(), self.fit.names, strict=False)
            },
            "scope": f"{self.scope} {self.record}",
            "record_risk": self.record_risk,
            "record_error": float(self._errors.mean()),
            "held_out_error": self.held_out_error(self.predictions),
            "rival": self.rival,
            "rival_error": self.held_out_error(self.rival_predictions),
        }
