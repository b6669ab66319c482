"""Tell rows of totals and averages from rows of data."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from nodegen.tables.cells import is_empty

if TYPE_CHECKING:
    from nodegen.tables.gathering import Gathered

TOTAL = re.compile(r"(?:grand |sub[- ]?)?(?:total[es]?|totaal)|(?:ins)?gesamt|summe|合[計计]|итого")
#: These words are also data, such as a rating. Only one that occurs once is taken for a label.
SUMMARY = re.compile(r"sum|mean|average|avg|median|overall")
LABEL = re.compile(rf"(?:.{{1,40}} )?(?:{TOTAL.pattern}|{SUMMARY.pattern})(?:[ :.(].{{0,40}})?")
STEMS = ("tota", "gesamt", "sum", "mean", "av", "median", "overall", "合", "итого")
#: A word in a larger share of the rows than this is a category, as in total or partial.
LABEL_SHARE = 0.2
#: A row with no label is tested for sums in the values, and in this many inputs.
INPUTS_SEEN = 3


def labelled(cells: Sequence[str]) -> list[int]:
    """The rows whose cell has a word such as Total."""
    text = "".join(cells).lower()
    if not any(stem[0] in text and stem in text for stem in STEMS):
        return []
    labels = {cell for cell in set(cells) if LABEL.fullmatch(cell.lower())}
    return [row for row, cell in enumerate(cells) if cell in labels] if labels else []


def _labels(table: "Gathered") -> dict[int, tuple[int, str]]:
    """The place and the word of each label, by row."""
    counts = Counter(table.labels.values())
    rare = [
        line for line, at in table.labels.items() if counts[at] <= LABEL_SHARE * len(table.lines)
    ]
    found = {}
    for row in np.flatnonzero(np.isin(table.lines, rare)).tolist():
        place, cell = label = table.labels[int(table.lines[row])]
        word = cell.lower().strip(" :.")
        if counts[label] == 1 or TOTAL.search(word):
            found[row] = place, word
    return found


def leave_out_unusable(table: "Gathered") -> None:
    """Leave out the labelled rows that cannot be data: their label or a gap is where numbers go."""
    if not (labels := _labels(table)):
        return
    numeric = [p for p in table.places.inputs if table.columns[p].is_mostly_numbers()]
    rows = np.zeros(len(table.lines), bool)
    for row, (place, word) in labels.items():
        has_gap = any(is_empty(column.cells[row]) for column in table.columns.values())
        rows[row] = place in table.places.time + numeric or (
            has_gap and bool(TOTAL.fullmatch(word))
        )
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
    labels = _labels(table)
    values = table.numbers[table.places.values[0]]
    is_data = np.ones(len(values), bool)
    is_data[list(labels)] = False
    if not is_data.any():
        return
    whole, mean = values[is_data].sum(), values[is_data].mean()
    ends = [-1, *labels]
    # Subtotals each add up the rows since the last, if the file is still in its first order.
    are_subtotals = len(labels) > 1 and all(
        np.isclose(values[row], [values[last + 1 : row].sum(), whole], rtol=1e-4, atol=0).any()
        for last, row in pairwise(ends)
    )
    certain, doubtful = [], []
    for row, (_, word) in labels.items():
        is_bare = TOTAL.fullmatch(word) or SUMMARY.fullmatch(word)
        summary = mean if is_bare and re.search("mean|av", word) else whole
        if values[row] and (are_subtotals or np.isclose(values[row], summary, rtol=1e-3, atol=0)):
            certain.append(row)
        elif is_bare:
            doubtful.append(row)
    is_data[:] = True
    is_data[certain + doubtful] = False
    if is_data.sum() > 2:
        inputs = [place for place in table.places.inputs if place in table.numbers][:INPUTS_SEEN]
        numbers = np.column_stack([table.numbers[p][is_data] for p in table.places.values + inputs])
        doubtful += np.flatnonzero(is_data)[_unlabelled(numbers, len(table.places.values))].tolist()
    if doubtful and answer == "auto":
        row = doubtful[0]
        sign = f"is labelled {labels[row][1]!r}" if row in labels else "is the sum of the others"
        raise table.columns[table.places.values[0]].complaint(
            row,
            f"is in a row that {sign}, and may be a row of totals. "
            "Add --totals skip to leave out such rows, or --totals keep if they are data.",
        )
    table.leave_out(np.isin(np.arange(len(values)), certain + doubtful), "totals")
