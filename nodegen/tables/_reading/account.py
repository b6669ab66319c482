"""The record of what was read: the columns, and what became of every line."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

#: What can become of a line, and how that is said of one line and of several.
FATES = {
    "used": ("used", "used"),
    "header": ("header", "headers"),
    "title": ("title", "titles"),
    "comment": ("comment", "comments"),
    "blank": ("blank", "blank"),
    "units": ("row of units or further names, skipped", "rows of units or further names, skipped"),
    "note": ("of text with no data", "of text with no data"),
    "continued": ("that continues a quoted cell", "that continue a quoted cell"),
    "skipped": ("skipped on request", "skipped on request"),
    "totals": ("row of totals, left out", "rows of totals, left out"),
    "empty_cell": ("left out for an empty cell", "left out for an empty cell"),
    "missing_code": ("left out for a missing-value code", "left out for a missing-value code"),
}
LINES_NAMED = 5


def listed(items: Sequence[Any], most: int, count: int | None = None) -> str:
    """The first few of ``count`` items, in words."""
    words = [str(item) for item in items[:most]]
    if (more := (count or len(items)) - len(words)) > 0:
        words.append(f"{more:,} more")
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


@dataclass(frozen=True)
class ColumnRead:
    """One column as it was understood. The values are text to show."""

    name: str
    #: One of time, input, category, value and group.
    role: str
    #: Counted from 1.
    position: int
    first: str
    last: str
    lowest: str
    highest: str


@dataclass(frozen=True)
class Reading:
    """What was read. The counts in ``lines`` add up to ``total_lines``."""

    total_lines: int
    #: The number of lines with each fate that occurs.
    lines: Mapping[str, int]
    columns: tuple[ColumnRead, ...]
    notes: tuple[str, ...]
    #: The first few lines with each fate.
    examples: Mapping[str, Sequence[int]]
    #: A file has lines, and a sheet or a DataFrame has rows.
    unit: str

    def _fate(self, fate: str) -> str:
        count = self.lines[fate]
        phrase = f"{count:,} {FATES[fate][count > 1]}"
        if fate == "used":
            return phrase
        where = listed(self.examples[fate], LINES_NAMED, count)
        return f"{phrase} ({self.unit}{'s' * (count > 1)} {where})"

    def sentences(self) -> list[str]:
        """Plain sentences that account for every line, and say how the cells were read."""
        fates = "; ".join(map(self._fate, self.lines))
        whole = "file" if self.unit == "line" else "table"
        return [f"The {whole} has {counted(self.total_lines, self.unit)}: {fates}.", *self.notes]

    def to_dict(self) -> dict[str, Any]:
        """The record as plain values that JSON can hold."""
        return {
            "total_lines": self.total_lines,
            "lines": dict(self.lines),
            "columns": [asdict(column) for column in self.columns],
            "sentences": self.sentences(),
        }


class Tally:
    """Collects the fates of lines, and notes, while a file is read."""

    def __init__(self, total_lines: int, unit: str) -> None:
        self.total_lines, self.unit = total_lines, unit
        self.counts: Counter[str] = Counter()
        self.examples: dict[str, list[int]] = defaultdict(list)
        self.notes: list[str] = []

    def add(self, fate: str, lines: Sequence[int] | np.ndarray) -> None:
        self.counts[fate] += len(lines)
        if len(self.examples[fate]) < LINES_NAMED:
            self.examples[fate] += map(int, lines[:LINES_NAMED])

    def note_lines(self, lines: Sequence[int], fact: str) -> None:
        if lines:
            where = listed(lines, LINES_NAMED)
            self.notes.append(f"On {self.unit}{'s' * (len(lines) > 1)} {where}, {fact}")

    def closed(self, columns: Sequence[ColumnRead]) -> Reading:
        lines = {fate: self.counts[fate] for fate in FATES if self.counts[fate]}
        examples = {fate: sorted(self.examples[fate]) for fate in lines}
        notes = tuple(dict.fromkeys(self.notes))
        return Reading(self.total_lines, lines, tuple(columns), notes, examples, self.unit)
