"""Cells as text, from a file or a DataFrame, and the kinds of thing that one cell can hold."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import date, time, timedelta
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from nodegen._core.errors import InputError

EMPTY_WORDS = {"", "na", "n/a", "n.a.", "<na>", "nan", "nat", "null", "none"}
SPREADSHEET_ERRORS = {"#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
#: A cell of these alone, such as *** or ---, is empty too.
FILLERS = "-–—*.?:_…"
SPACES = "'’ \u00a0\u202f"


def _spelling(mark: str, grouping: str) -> re.Pattern[str]:
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}(?:[{grouping}{SPACES}][0-9]{{3}})+"
    return re.compile(
        rf"[-+−]?(?:(?:{whole})(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?"
    )


#: How numbers are spelled, under each decimal mark.
SPELLINGS = {".": _spelling(".", ","), ",": _spelling(",", ".")}
MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
DATE = re.compile(
    rf"(?i)(?:[a-z]{{3,9}},? )?(?:\d{{1,4}}[-/.:]\d|\d{{1,4}}(?:st|nd|rd|th)?[-/. ]*{MONTH}"
    rf"|{MONTH}[-/., ]*\d|\d{{4}}[- ]?[qmw]\d|q[1-4][-/ ]\d)"
)


def is_empty(cell: str) -> bool:
    word = cell.strip().lower()
    return word in EMPTY_WORDS or word in SPREADSHEET_ERRORS or not word.strip(FILLERS)


def empty_among(cells: Sequence[str]) -> set[str]:
    """The distinct cells that are empty."""
    # An empty cell ends in no digit, which is much quicker to see.
    return set(filter(is_empty, {cell for cell in cells if not cell[-1:].isdigit()}))


def is_number(cell: str) -> bool:
    cell = cell.strip()
    return bool(SPELLINGS["."].fullmatch(cell) or SPELLINGS[","].fullmatch(cell))


def is_datum(cell: str) -> bool:
    """Whether a cell is a number, or starts as a date or a time of day does."""
    return is_number(cell) or bool(DATE.match(cell.strip()))


def is_word(cell: str) -> bool:
    return not is_datum(cell) and not is_empty(cell)


def key(name: str) -> str:
    """A name without what a user need not repeat: letter case, spacing and a comment's mark."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().strip().lstrip("#").split())


def shortened(cell: str) -> str:
    return cell if len(cell) <= 40 else f"{cell[:40]}…"


@dataclass(frozen=True)
class Column:
    """One column's cells, with the line of the file that each came from."""

    name: str
    #: Counted from 0.
    place: int
    cells: list[str]
    lines: np.ndarray
    #: What ``lines`` counts: a file has lines, and a sheet or a DataFrame has rows.
    unit: str

    def complaint(self, row: int, problem: str) -> InputError:
        return InputError(
            f"{self.unit.title()} {self.lines[row]}, column {self.name!r}: "
            f"{shortened(self.cells[row])!r} {problem}"
        )

    def refuse(self, rows: np.ndarray | pd.Series, problem: str) -> None:
        """Raise the complaint about the first row that the mask ``rows`` picks, if there is one."""
        if rows.any():
            raise self.complaint(int(rows.argmax()), problem)

    def holds(self, cells: Collection[str]) -> np.ndarray:
        """For each row, whether its cell is one of ``cells``."""
        if not cells:
            return np.zeros(len(self.cells), bool)
        return np.fromiter(map(set(cells).__contains__, self.cells), bool, len(self.cells))

    def kept(self, rows: np.ndarray) -> "Column":
        return replace(
            self, cells=list(compress(self.cells, rows.tolist())), lines=self.lines[rows]
        )

    def texts(self) -> pd.Series:
        return pd.Series(self.cells, dtype=object)

    def floats(self) -> np.ndarray:
        """The cells as Python spells numbers, with NaN for the others."""
        return pd.to_numeric(self.texts(), errors="coerce").to_numpy(float)

    def is_mostly_numbers(self) -> bool:
        sample = [c for c in self.cells[:: len(self.cells) // 200 + 1] if not is_empty(c)]
        return 2 * sum(map(is_number, sample)) > len(sample)


def cell_text(cell: Any) -> str:
    if isinstance(cell, float):
        text = repr(float(cell))
        # With exactly three decimals, a point could be taken to group thousands.
        return "" if text == "nan" else text + "0" * (text[-4:-3] == "." and "e" not in text)
    if cell is None or cell is pd.NA or cell is pd.NaT:
        return ""
    if isinstance(cell, date | time):
        return cell.isoformat()
    if isinstance(cell, timedelta):
        return cell_text(cell.total_seconds())
    if isinstance(cell, pd.Period):
        return cell_text(cell.start_time)
    return str(cell)


def column_texts(column: pd.Series) -> list[str]:
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        column = column.dt.tz_convert(None)
    if column.dtype.kind == "M":
        dates = np.datetime_as_string(column.to_numpy(), unit="auto")
        return [cell.replace("NaT", "") for cell in dates.tolist()]
    return [cell_text(cell).strip() for cell in column.tolist()]


def named_columns(frame: pd.DataFrame) -> tuple[list[str], list[pd.Series]]:
    """A frame's names and columns, followed by those of its index if it is named or holds times."""
    names = [
        " ".join(map(str, label if isinstance(label, tuple) else [label])).strip()
        for label in frame.columns
    ]
    columns = [column for _, column in frame.items()]
    for level, label in enumerate(frame.index.names):
        index = frame.index.get_level_values(level)
        is_timed = isinstance(index, pd.DatetimeIndex | pd.PeriodIndex | pd.TimedeltaIndex)
        name = "index" if label is None else str(label)
        if (label is not None or is_timed) and name not in names:
            names.append(name)
            columns.append(pd.Series(index))
    return names, columns
