"""The ways to spell a date, and the choice of the one that a column uses.

A date is either written, as 31 Jan 2021 is, or packed into a number such as 20210131 or 2021.01.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from nodegen._core.errors import InputError
from nodegen.tables._reading.cells import Column
from nodegen.tables.options import DATE_ORDERS, typed

#: Dates whose parts are set apart by single spaces, under the order that they need.
WRITTEN = {
    "any": (
        *("%Y %m %d", "%Y %b %d", "%d %b %Y", "%b %d %Y", "%b %d %y"),
        *("%Y %m", "%Y %b", "%m %Y", "%b %Y", "%G w %V"),
    ),
    "dmy": ("%d %m %Y", "%d %m %y", "%d %b %y"),
    "mdy": ("%m %d %Y", "%m %d %y"),
    "ymd": ("%y %m %d", "%y %b %d"),
    "my": ("%b %y", "%m %y"),
    "md": ("%b %d", "%m %d"),
    "dm": ("%d %b", "%d %m"),
    "ym": ("%y %b", "%y %m"),
}
WEEKDAY_OR_ORDINAL = re.compile(r"\b(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(?:st|nd|rd|th)\b")
PART_WIDTHS = {"Y": 4, "G": 4, "j": 3, "q": 1}
UNREADABLE = (
    "is not a time that fits the column's others. Write dates as 2021-01-31, give their "
    "--time-format, or name the cell with --missing."
)
#: Packed dates that start with a whole year, and need no question. The key is the count of digits.
CERTAIN = {6: "%Y%m", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
#: Packed formats that are asked about, under the shape that all the cells must have.
POSSIBLE = {
    r"\d{5,6}": {"%y%m%d": "ymd", "%d%m%y": "dmy", "%m%d%y": "mdy", "%G%V": "", "%H%M%S": ""},
    r"\d{7,8}": {"%d%m%Y": "dmy", "%m%d%Y": "mdy", "%Y%j": "", "%y%m%d%H": ""},
    r"\d{10}": {"%y%m%d%H%M": ""},
    r"\d{12}": {"%y%m%d%H%M%S": ""},
    r"(19|20)\d\d[1-4]": {"%Y%q": ""},
    r"(18|19|20)\d\d\.[1-4]": {"%Y.%q": ""},
    r"(18|19|20)\d\d\.(0?[1-9]|1[0-2])": {"%Y.%m": ""},
    r"\d\d?\.(19|20)\d\d": {"%m.%Y": ""},
    r"[0-3]\d\.[01]\d": {"%d.%m": "dm"},
    r"\d{1,4}": {"%H%M": ""},
    r"\d\d?\.[0-5]\d": {"%H.%M": ""},
}
PADDED = re.compile(r"0\d")
ROWS_TRIED_FIRST = 100


def _spaced(date: str) -> str:
    """A date's parts, with months' names cut to three letters and quarters as their first month."""
    date = WEEKDAY_OR_ORDINAL.sub("", date.lower())
    date = re.sub(r"(?<![a-z])q([1-4])", lambda quarter: f" {3 * int(quarter[1]) - 2} ", date)
    parts = re.findall(r"\d+|[^\W\d]+", re.sub(r"(?<=\d)m(?=\d)", " ", date))
    return " ".join(part if part.isdigit() else part[:3] for part in parts)


def parsed(texts: pd.Series, pattern: str) -> pd.Series:
    """Dates in UTC, with NaT for a text that does not fit ``pattern``."""
    # Pandas reads these two words as dates under any pattern.
    texts = texts.mask((texts == "now") | (texts == "today"), "")
    return pd.to_datetime(texts, format=pattern, errors="coerce", utc=True).dt.tz_localize(None)


def first_gap(dates: pd.Series) -> int:
    return int(dates.isna().argmax()) if dates.hasnans else len(dates)


def _is_even(times: np.ndarray | pd.Series) -> bool:
    """Whether the distinct times are evenly spaced, as days, months or years are."""
    gaps = np.diff(np.unique(times)).astype(float)
    return len(gaps) > 1 and gaps.max() < 1.15 * gaps.min()


@dataclass(frozen=True)
class DateFormat:
    """A pattern for strptime, with ``%q`` at its end for a quarter."""

    pattern: str
    #: The value of ``date_order`` that chooses it.
    order: str = "any"
    #: Whether the pattern is for the text as ``_spaced`` leaves it.
    is_spaced: bool = False
    #: The year of a date that has none. A two-digit year is put within 50 years of it.
    year: int = 2000

    @property
    def has_year(self) -> bool:
        return self.pattern == "ISO8601" or bool(re.search("%[YyGcxs]", self.pattern))

    @property
    def option(self) -> str:
        if self.order in DATE_ORDERS:
            return f"--date-order {self.order}"
        return typed("--time-format", self.pattern)

    def parse(self, texts: pd.Series) -> pd.Series:
        pattern = self.pattern
        if self.is_spaced:
            texts = texts.map({text: _spaced(text) for text in texts.unique()})
        elif re.fullmatch(r"(%[YGymdjHMSVq])+", pattern):
            # As a number, a date loses its leading zero and may gain a decimal point.
            width = sum(PART_WIDTHS.get(letter, 2) for letter in pattern[1::2])
            texts = texts.str.replace(r"\.0*$", "", regex=True).str.zfill(width)
        elif pattern == "%Y.%m" and texts.str.contains(".0", regex=False).any():
            texts = texts.str.ljust(7, "0")
        if pattern.endswith("%q"):
            months = texts.str[-1:].map({"1": "01", "2": "04", "3": "07", "4": "10"}).fillna("")
            texts, pattern = texts.str[:-1] + months, pattern[:-2] + "%m"
        if "%V" in pattern and not re.search("%[uaAw]", pattern):
            texts, pattern = texts + " 1", pattern + " %u"
        if not self.has_year:
            texts, pattern = f"{self.year} " + texts, f"%Y {pattern}"
        dates = parsed(texts, pattern)
        if "%y" in pattern and dates.notna().any():
            for shift in (-100, 100):
                is_nearer = (dates.dt.year + shift - self.year).abs() < 50
                if is_nearer.any():
                    dates = dates.mask(is_nearer, dates[is_nearer] + pd.DateOffset(years=shift))
        return dates

    def with_best_year(self, texts: pd.Series) -> tuple["DateFormat", pd.Series]:
        """The format with the year that makes the record shortest, and the dates under it."""
        dates = self.parse(texts)
        if dates.hasnans or (self.has_year and "%y" not in self.pattern):
            return self, dates
        if self.has_year:
            years = np.unique(dates.dt.year % 100)
            gaps = np.diff(years, append=years[0] + 100)
            last = years[gaps.argmax()]
            year = last + (2000 if last < 69 else 1900) - (100 - gaps.max()) // 2
        else:
            year = 2000 if ((dates.dt.month == 2) & (dates.dt.day == 29)).any() else 2001
        best = replace(self, year=int(year))
        return best, best.parse(texts)


Candidate = tuple[DateFormat, pd.Series]


def _written_formats(order: str) -> list[DateFormat]:
    """The formats that ``order`` allows. One of three parts says nothing of dates with two."""
    kinds = [k for k in WRITTEN if order in ("auto", k) or k == "any" or len(k) < len(order)]
    return [DateFormat(pattern, kind, True) for kind in kinds for pattern in WRITTEN[kind]]


def _ambiguous(
    column: Column, readings: Sequence[Candidate], as_number: bool = False
) -> InputError:
    """The question for a column whose cells have several readings."""
    first = readings[0][1]
    row = max(int((dates != first).argmax()) for _, dates in readings)
    choices = []
    for format, dates in readings:
        shown = "%d %B %Y" if format.has_year else "%d %B"
        if "%H" in format.pattern:
            shown = f"{shown} %H:%M" if format.has_year else "%H:%M:%S"
        choices.append(f"{format.option} for {dates[row]:{shown}}")
    choices += ["--time-format number for a plain number"] * as_number
    return column.complaint(row, f"is an ambiguous date. Add {', or '.join(choices)}.")


def _is_far_fetched(other: Candidate, usual: Candidate, sample: str) -> bool:
    """Whether a reading that puts the year elsewhere is too strange to ask about."""
    (format, dates), (usual_format, usual_dates) = other, usual
    if not usual_format.pattern.endswith("%y") or format.pattern.endswith("%y") or _is_even(dates):
        return False
    # Hardly anyone writes the year first in 31.01.21 or in 31-Jan-21.
    is_customary = format.order == "ymd" and bool(re.search(r"\d\.\d|[A-Za-z]", sample))
    is_longer = dates.max() - dates.min() > usual_dates.max() - usual_dates.min()
    return _is_even(usual_dates) or (is_customary and is_longer)


def written_dates(
    column: Column, texts: pd.Series, order: str, patterns: Sequence[str] = ()
) -> Candidate:
    """Dates with no time of day, in the one format that fits them all."""
    formats = [DateFormat(pattern, "any", True) for pattern in patterns] or _written_formats(order)
    attempts = [each.with_best_year(texts) for each in formats if first_gap(each.parse(texts[:1]))]
    readings = [(format, dates) for format, dates in attempts if not dates.hasnans]
    if not readings:
        row = max((first_gap(dates) for _, dates in attempts), default=0)
        raise column.complaint(row, UNREADABLE)
    usual, *others = readings
    alternatives = [
        other
        for other in others
        if (other[1] != usual[1]).any() and not _is_far_fetched(other, usual, min(texts))
    ]
    if alternatives:
        raise _ambiguous(column, [usual, *alternatives])
    return usual


def _read_as(format: DateFormat, column: Column) -> Candidate | None:
    for cells in (column.cells[:ROWS_TRIED_FIRST], column.cells):
        best, dates = format.with_best_year(pd.Series(cells, dtype=object))
        if dates.hasnans or not dates.dt.year.between(1700, 2199).all():
            return None
    return best, dates


def _breaks(times: np.ndarray | pd.Series) -> int:
    """How many steps between the distinct times are longer than the shortest."""
    steps = np.diff(np.unique(times)).astype(float)
    return int((steps > 1.15 * steps.min(initial=np.inf)).sum())


def _possible(column: Column, values: np.ndarray) -> list[Candidate]:
    readings = [
        found
        for shape, patterns in POSSIBLE.items()
        if all(map(re.compile(rf"(?:{shape})(?:\.0)?").fullmatch, column.cells))
        for pattern, order in patterns.items()
        if (found := _read_as(DateFormat(pattern, order), column))
    ]
    if not readings or values.max() >= 100_000 or any(map(PADDED.match, column.cells)):
        return readings
    # Short numbers are years, days or measurements, unless they run more evenly as times.
    return [
        (format, dates)
        for format, dates in readings
        if "%Y" in format.pattern or _breaks(dates) + 1 < _breaks(values)
    ]


def _certain(column: Column, values: np.ndarray) -> Candidate | None:
    typical = np.median(values)
    digits = len(f"{typical:.0f}")
    if digits not in CERTAIN or not 1700 <= typical // 10 ** (digits - 4) < 2200:
        return None
    if (values % 1).any() or abs(values).max() > 2**53:
        return None
    format = DateFormat(CERTAIN[digits], "ym" if digits == 6 else "any")
    dates = format.parse(pd.Series(values.astype(np.int64).astype(str), dtype=object))
    # Ten digits may be Unix seconds, of which many are valid as dates.
    if dates.hasnans and digits != 10 and dates.notna().mean() > 0.9:
        problem = f"{UNREADABLE} For plain numbers, add --time-format number."
        raise column.complaint(first_gap(dates), problem)
    return None if dates.hasnans else (format, dates)


def packed_dates(column: Column, values: np.ndarray, order: str) -> Candidate | None:
    """The dates that a column of numbers spells. None if they are plain numbers."""
    certain = _certain(column, values)
    if certain and (certain[0].order == "any" or order == "ym"):
        return certain
    if not certain and order == "auto" and _is_even(values):
        return None
    possible = _possible(column, values)
    if stated := [reading for reading in possible if reading[0].order == order]:
        return stated[0]
    if certain:
        # 201203 is March 2012 or 3 December 2020. A run of whole months settles it.
        alternatives = [
            (format, dates)
            for format, dates in possible
            if format.order and (_is_even(dates) or not _is_even(certain[1]))
        ]
        if alternatives:
            raise _ambiguous(column, [certain, *alternatives])
        return certain
    if possible and not _is_even(values):
        raise _ambiguous(column, possible, as_number=True)
    return None
