"""Tell rows of totals and averages from rows of data."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from nodegen.tables._reading.cells import is_empty

if TYPE_CHECKING:
    from nodegen.tables._reading.gathering import Gathered

TOTAL = re.compile(r"(?:grand |sub[- ]?)?(?:total[es]?|totaal)|(?:ins)?gesamt|summe|合[計计]|итого")
#: These words are also data, such as a rating. Only one that occurs once is taken for a label.
SUMMARY = re.compile(r"sum|mean|average|avg|median|overall")
LABEL = re.compile(rf"(?:.{{1,40}} )?(?:{TOTAL.pattern}|{SUMMARY.pattern})(?:[ :.(].{{0,40}})?")
STEMS = ("tota", "gesamt", "sum", "mean", "av", "median", "overall", "合", "итого")
#: A word in a larger share of the rows than this is a category, as in total or partial.
LABEL_SHARE = 0.2
#: Totals can still fill this share, as in men, women and total. Then only their sum tells.
SUBTOTAL_SHARE = 0.4
#: A row with no label is tested for sums in the values, and in this many inputs.
INPUTS_SEEN = 3


def labelled(cells: Sequence[str]) -> list[int]:
    """The rows whose cell has a word such as Total."""
    text = "".join(cells).lower()
    if not any(stem[0] in text and stem in text for stem in STEMS):
        return []
    labels = {cell for cell in set(cells) if LABEL.fullmatch(cell.lower())}
    return [row for row, cell in enumerate(cells) if cell in labels] if labels else []


def _labels(table: "Gathered", share: float) -> dict[int, tuple[int, str]]:
    """By row, the place and the word of each label that fills no more than a share of the rows."""
    counts, found = Counter(table.labels.values()), {}
    for row in np.flatnonzero(np.isin(table.lines, list(table.labels))).tolist():
        place, cell = label = table.labels[int(table.lines[row])]
        word = cell.lower().strip(" :.")
        if counts[label] <= (share * len(table.lines) if TOTAL.search(word) else 1):
            found[row] = place, word
    return found


def leave_out_unusable(table: "Gathered") -> None:
    """Leave out the labelled rows that cannot be data: their label or a gap is where numbers go."""
    numeric = [p for p in table.places.inputs if table.columns[p].is_mostly_numbers()]
    rows = np.zeros(len(table.lines), bool)
    for row, (place, word) in _labels(table, LABEL_SHARE).items():
        has_gap = TOTAL.fullmatch(word) and any(
            is_empty(c.cells[row]) for c in table.columns.values()
        )
        rows[row] = has_gap or place in table.places.time + numeric
    table.leave_out(rows, "totals")


def _unlabelled(numbers: np.ndarray, values: int) -> np.ndarray:
    """Which row, if any, is the sum of the others in a way that chance does not explain.

    The first ``values`` columns are the values, and the others are inputs.
    """
    sizes = np.abs(numbers)
    is_sum = np.isclose(numbers, numbers.sum(axis=0) / 2, rtol=2e-4, atol=0) & (sizes > 0)
    is_sum &= (sizes > 0).sum(axis=0) > 10
    # With mixed signs, a sum is no larger than its terms, and can equal one by chance.
    stands_out = is_sum & (sizes > 2 * np.partition(sizes, -2, axis=0)[-2])
    return stands_out[:, :values].any(axis=1) | (stands_out.any(axis=1) & (is_sum.sum(axis=1) > 1))


def leave_out_totals(table: "Gathered", answer: str) -> None:
    """Leave out rows that a label and the arithmetic show to be totals. Ask if only one does."""
    if answer == "keep" or len(table.lines) < 3:
        return
    values = table.numbers[table.places.values[0]]
    rows = np.arange(len(values))
    sums = [row for row, (_, word) in _labels(table, SUBTOTAL_SHARE).items() if TOTAL.search(word)]
    # Subtotals add up to the other rows, and to twice as much with a grand total.
    rest = np.delete(values, sums).sum()
    error = min(abs(values[sums].sum() / rest - k) for k in (1, 2)) if rest and sums[1:] else 1
    certain, doubtful = sums * bool(error < 1e-4), sums * bool(1e-4 <= error < 0.05)
    labels = _labels(table, LABEL_SHARE)
    if not len(data := np.delete(values, [*labels, *certain])):
        return
    whole, largest = data.sum(), data.max()
    for row in labels.keys() - certain:
        word = labels[row][1]
        is_bare = TOTAL.fullmatch(word) or SUMMARY.fullmatch(word)
        summary = whole / len(data) if is_bare and re.search("mean|av", word) else whole
        if values[row] and np.isclose(values[row], summary, rtol=1e-3, atol=0):
            certain.append(row)
        elif is_bare or (TOTAL.search(word) and values[row] > 1.5 * largest):
            doubtful.append(row)
    if len(others := np.delete(rows, certain + doubtful)) > 2:
        inputs = [place for place in table.places.inputs if place in table.numbers][:INPUTS_SEEN]
        numbers = np.column_stack([table.numbers[p][others] for p in table.places.values + inputs])
        doubtful += others[_unlabelled(numbers, len(table.places.values))].tolist()
    if doubtful and answer == "auto":
        row = min(doubtful)
        label = table.labels.get(int(table.lines[row]))
        sign = f"is labelled {label[1]!r}" if label else "is the sum of the others"
        raise table.columns[table.places.values[0]].complaint(
            row,
            f"is in a row that {sign}, and may be a row of totals. "
            "Add --totals skip to leave out such rows, or --totals keep if they are data.",
        )
    table.leave_out(np.isin(rows, certain + doubtful), "totals")
