"""Numbers that are dates in disguise, such as 20210131, 210131 or 2021.01."""

import re

import numpy as np
import pandas as pd

from nodegen.tables._reading.cells import Column
from nodegen.tables._reading.dates import (
    UNREADABLE,
    Candidate,
    DateFormat,
    ambiguous,
    first_gap,
    is_even,
)

#: These start with a whole year, and need no question. The key is the count of digits.
CERTAIN = {6: "%Y%m", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
#: Formats that are asked about, under the shape that all the cells must have.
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


def _fits(format: DateFormat, column: Column) -> Candidate | None:
    for cells in (column.cells[:ROWS_TRIED_FIRST], column.cells):
        fitted, dates = format.fitted(pd.Series(cells, dtype=object))
        if dates.hasnans or not dates.dt.year.between(1700, 2199).all():
            return None
    return fitted, dates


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
        if (found := _fits(DateFormat(pattern, order), column))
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
    if not certain and order == "auto" and is_even(values):
        return None
    possible = _possible(column, values)
    if stated := [reading for reading in possible if reading[0].order == order]:
        return stated[0]
    if certain:
        # 201203 is March 2012 or 3 December 2020. A run of whole months settles it.
        rivals = [
            (format, dates)
            for format, dates in possible
            if format.order and (is_even(dates) or not is_even(certain[1]))
        ]
        if rivals:
            raise ambiguous(column, [certain, *rivals])
        return certain
    if possible and not is_even(values):
        raise ambiguous(column, possible, as_number=True)
    return None
