"""The first lines of a file as one separator splits them, and the table that they show."""

import io
import re
from collections import Counter
from contextlib import suppress
from functools import cached_property
from itertools import pairwise, zip_longest
from typing import NamedTuple

from nodegen._core.errors import InputError
from nodegen.tables._reading.cells import DATE, is_datum, is_empty, is_number, is_word
from nodegen.tables._reading.records import filled_records
from nodegen.tables.options import Answers

#: Only this many cells of a record are looked at, to tell what kind of record it is.
CELLS_SEEN = 300
#: A header that no name points to is among this many records above the rows.
HEADER_LINES = 5
YEAR = re.compile(r"(?:[A-Za-z]{1,2} ?)?(1[5-9]\d\d|2[01]\d\d)(?:\.0| \[.*)?")


class Record(NamedTuple):
    line: int
    cells: list[str]


def is_comment(cells: list[str]) -> bool:
    """Whether a record starts with #, and not with a spreadsheet's error such as #N/A."""
    first = cells[0].lstrip()
    return first.startswith("#") and not is_empty(first)


def times_across(cells: list[str]) -> list[str]:
    """The cells, if most of them are years in order or dates, as in a table laid on its side."""
    years = [cell for cell in cells if YEAR.fullmatch(cell)]
    numbers = [int(YEAR.sub(r"\1", cell)) for cell in years]
    steps = {later - earlier for earlier, later in pairwise(numbers)}
    if not (steps <= set(range(1, 11)) or steps == {-1}):
        years = []
    dates = [cell for cell in cells if DATE.match(cell) and not is_number(cell)]
    times = years or (dates if len(set(dates)) == len(dates) > 7 else [])
    return times if len(times) >= max(4, len(cells) / 2) else []


class Head:
    """The records among a file's first lines, under one delimiter."""

    def __init__(self, text: str, delimiter: str, answers: Answers) -> None:
        self.delimiter = delimiter
        self.records: list[Record] = []
        # Under a wrong delimiter, a whole line is one cell, which may be too long.
        with suppress(InputError):
            for line, cells in filled_records(io.StringIO(text), delimiter, answers.quotes):
                if not any(line in span for span in answers.skip_lines):
                    self.records.append(Record(line, [cell.strip() for cell in cells]))
        with_data = [r for r in self.records if len(r.cells) > 1 and self._has_data(r.cells)]
        uncommented = [record for record in with_data if not is_comment(record.cells)]
        #: The records that hold a number or a date.
        self.rows = uncommented or with_data
        #: The later rows, which are past any titles.
        self.body = [row.cells for row in self.rows[len(self.rows) // 3 :][:100]]
        widths = Counter(map(len, self.body))
        self.width = max(widths, key=lambda width: (widths[width], width), default=0)

    @staticmethod
    def _has_data(cells: list[str]) -> bool:
        return any(is_datum(cell) and not cell.endswith(",") for cell in cells[:CELLS_SEEN])

    @cached_property
    def plausibility(self) -> tuple[bool, float, float]:
        """How well the delimiter splits the lines: most of them, evenly, and into numbers."""
        later = [r for r in self.records if not is_comment(r.cells)] or self.records
        later = later[len(later) // 3 :]
        lines = {row.line for row in self.rows}
        splits_most = 2 * sum(record.line in lines for record in later) > len(later)
        even = sum(len(cells) == self.width for cells in self.body) / (len(self.body) or 1)
        cells = [cell for row in self.body[:20] for cell in row[:CELLS_SEEN] if cell]
        clean = [is_datum(cell) and not re.search(r"[;|\t]|,$|[-/:].*\d,", cell) for cell in cells]
        return splits_most and any(clean), round(even), sum(clean) / (len(clean) or 1)

    @cached_property
    def holds_data(self) -> list[bool | None]:
        """For each column, whether it mostly holds numbers or dates. None if it holds nothing."""
        columns = zip_longest(*(cells[:CELLS_SEEN] for cells in self.body), fillvalue="")
        filled = [[cell for cell in column if not is_empty(cell)] for column in columns]
        return [2 * sum(map(is_datum, cells)) > len(cells) if cells else None for cells in filled]

    def _over_data(self, cells: list[str]) -> list[str]:
        return [cell for cell, data in zip(cells, self.holds_data, strict=False) if data]

    def conforms(self, cells: list[str]) -> bool:
        """Whether a record has no word where the rows have numbers or dates."""
        return not any(map(is_word, self._over_data(cells)))

    def is_prose(self, cells: list[str]) -> bool:
        """Whether a record is a sentence, which may hold a number, split at its spaces."""
        over = self._over_data(cells)
        return sum(map(is_word, over)) > sum(map(is_datum, over)) + 1

    def may_be_names(self, cells: list[str]) -> bool:
        """Whether a record is unlike a row. Names may be numbers, if they rise as 1, 2, 3 do."""
        if times_across(cells) and not all(map(times_across, self.body[-2:])):
            return True
        over = self._over_data(cells)
        data = [cell for cell in over if is_datum(cell)]
        words = sum(map(is_word, over))
        rising = all(cell.isdecimal() and len(cell) < 10 for cell in data) and all(
            int(earlier) < int(later) for earlier, later in pairwise(data)
        )
        return words > len(data) or (words > 0 and rising) or not self._has_data(cells)

    def names(self, record: Record) -> list[str]:
        """A header's names, without the mark of a comment."""
        first, *others = record.cells
        if first == "#" and self.delimiter != " " and len(record.cells) == self.width:
            return record.cells
        first = first.lstrip("#").strip()
        is_only_a_mark = not first and record.cells[0] and len(others) >= self.width
        return (
            others if is_only_a_mark or (not first and self.delimiter == " ") else [first, *others]
        )

    def rows_below(self, line: int) -> list[Record]:
        return [row for row in self.rows if row.line > line][:20]

    @cached_property
    def first_row(self) -> Record | None:
        """Where the rows start, going by the kinds of their cells alone."""
        sound = [
            len(row.cells) == self.width
            and self.conforms(row.cells)
            and not self.may_be_names(row.cells)
            for row in self.rows[:200]
        ]
        at = next((i for i in range(len(sound)) if sound[i] and any(sound[i + 1 : i + 3])), None)
        if at is None:
            return next((row for row in self.rows if not self.may_be_names(row.cells)), None)
        # A flawed row just above is still a row: it is then refused, and not lost as a title.
        while at and self.rows[at - 1].line == self.rows[at].line - 1:
            cells = self.rows[at - 1].cells
            if self.may_be_names(cells) or not any(map(is_datum, self._over_data(cells))):
                break
            at -= 1
        return self.rows[at]

    @cached_property
    def header(self) -> Record | None:
        """Of the records just above the rows and as wide, the first that names most columns."""
        end = self.first_row.line if self.first_row else float("inf")
        found: list[tuple[tuple[bool, int], Record]] = []
        above = [record for record in self.records if record.line < end]
        for record in reversed(above if self.first_row is None else above[-HEADER_LINES:]):
            names = self.names(record)
            filled = sum(map(bool, names))
            is_as_wide = len(names) == self.width
            is_plain = self.delimiter != " " and not is_comment(record.cells)
            fits = is_as_wide or (is_plain and filled > 1)
            # Between spaces, a title may have as many words as the rows have cells.
            if found and not (fits and is_plain and record.line == end - 1):
                break
            if fits and 2 * filled >= min(self.width, 4) and self.may_be_names(names):
                found.append(((is_as_wide, filled), record))
            end = record.line
        return max(reversed(found), key=lambda ranked: ranked[0])[1] if found else None
