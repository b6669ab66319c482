"""A certificate as sentences, as text for a terminal, and as HTML for a notebook."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import ROUND_FLOOR, Context, Decimal
from html import escape
from typing import TYPE_CHECKING

from nodegen._core.formatting import number, upper_bound

if TYPE_CHECKING:
    from nodegen.certificates.results import Bound, Certificate


def _tags(tag: str, texts: Iterable[str]) -> str:
    return "".join(f'<{tag} style="text-align:left">{escape(text)}</{tag}>' for text in texts)


def _confidence(delta: float) -> Decimal:
    """``1 - delta`` in per cent, rounded down, so that a tiny delta never reads as certainty."""
    return Context(28, ROUND_FLOOR).subtract(100, 100 * Decimal(repr(delta))).normalize()


@dataclass(frozen=True)
class Report:
    """The wording of one certificate, with numbers of ``digits`` significant digits."""

    of: Certificate
    digits: int

    def guarantee(self) -> str:
        of = self.of
        loss = f"the expected loss min(|y - prediction|, {of.loss_cap:.15g}) on {of.covers}"
        claim = (
            f"The certificate is vacuous: no bound puts {loss} below its cap."
            if of.vacuous
            else f"With probability at least {_confidence(of.delta):f}%, {loss} "
            f"is at most {upper_bound(of.risk_bound, self.digits)}."
        )
        if not of.capped_rows:
            return claim
        return (
            f"{claim} The cap cut the errors of {of.capped_rows:,} of the {self._rows()}. "
            f"Without it the mean error of them all is "
            f"{number(of.uncapped_error, self.digits)}, which the bound does not cover."
        )

    def _rows(self) -> str:
        kind = "held-out" if self.of.held_out_rows else "training"
        return f"{self.of.held_out_rows or self.of.training_rows:,} {kind} rows"

    def _context(self) -> str:
        of = self.of
        verdict = "below" if of.risk_bound < of.baseline_risk else "not below"
        source = f"The least bound is the {of.best.name} bound. " if of.best else ""
        each = "" if of.unit == "row" else f", with one loss for each {of.unit},"
        return (
            f"{source}On the {self._rows()}{each} the mean loss is "
            f"{number(of.empirical_risk, self.digits)}, and the best constant's is "
            f"{number(of.baseline_risk, self.digits)}: the bound is {verdict} the constant's loss."
        )

    def _cells(self, bound: Bound) -> tuple[str, str, str, str]:
        """A bound's name, value, share of delta and details, as text."""
        value = "does not apply" if bound.value is None else upper_bound(bound.value, self.digits)
        if bound.value is not None and bound.value >= self.of.loss_cap:
            value += " (vacuous)"
        terms = "; ".join(f"{name} {number(x, self.digits)}" for name, x in bound.terms.items())
        return bound.name, value, f"{bound.delta:.3g}", ". ".join(filter(None, [terms, bound.note]))

    def text(self, width: int) -> str:
        def wrapped(text: str, first: str = "", rest: str = "") -> str:
            return textwrap.fill(text, width, initial_indent=first, subsequent_indent=rest)

        lines = [wrapped(self.guarantee()), wrapped(self._context()), ""]
        lines.append(f"{'bound':<20}{'value':<24}delta spent")
        for name, value, delta, details in map(self._cells, self.of.bounds):
            lines += [f"{name:<20}{value:<24}{delta}", wrapped(details, "    ", "    ")]
        lines += ["", wrapped(f"Predictor: {self.of.predictor}"), "", "Assumed:"]
        return "\n".join([*lines, *(wrapped(text, "- ", "  ") for text in self.of.assumptions)])

    def html(self) -> str:
        head = _tags("th", ["bound", "value", "delta spent", "terms"])
        rows = "".join(f"<tr>{_tags('td', self._cells(bound))}</tr>" for bound in self.of.bounds)
        return (
            f'<div class="nodegen-certificate"><p><strong>{escape(self.guarantee())}</strong> '
            f"{escape(self._context())}</p>"
            '<div style="overflow-x:auto"><table class="table" style="min-width:36rem">'
            f"<thead><tr>{head}</tr></thead><tbody>{rows}</tbody></table></div>"
            f"{_tags('p', [f'Predictor: {self.of.predictor}', 'Assumed:'])}"
            f"<ul>{_tags('li', self.of.assumptions)}</ul></div>"
        )
