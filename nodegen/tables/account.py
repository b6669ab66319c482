"""The record of what was read: the columns, and what became of every line."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any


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
    lines: Mapping[str, int]
    columns: tuple[ColumnRead, ...]
    notes: tuple[str, ...]

    def sentences(self) -> list[str]:
        """Plain sentences that account for every line, and say how the cells were read."""
        counts = ", ".join(f"{count:,} {kind}" for kind, count in self.lines.items())
        return [f"The file has {self.total_lines:,} lines: {counts}.", *self.notes]

    def to_dict(self) -> dict[str, Any]:
        """The record as plain values that JSON can hold."""
        return {
            "total_lines": self.total_lines,
            "lines": dict(self.lines),
            "columns": [asdict(column) for column in self.columns],
            "sentences": self.sentences(),
        }
