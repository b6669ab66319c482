"""A time that is spread over several columns, such as year, month and day, or date and time."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from nodegen._core.errors import InputError
from nodegen.tables._reading.cells import DATE, MONTH, Column, key
from nodegen.tables._reading.dates import UNREADABLE, parsed

#: The parts of a time, from the largest, with the names that their columns have.
NAMES = {
    "year": r"y|yy|yyyy|yr|years?|jahr",
    "quarter": r"q|qtr|quarter",
    "month": r"mo|mon|mnth|months?|monat",
    "week": r"wk|week",
    "day of the year": r"doy|yday|jday|day[ _]?of[ _]?(?:the )?year|julian[ _]?day",
    "day": r"d|dd|dy|da|days?|tag|day[ _]?of[ _]?month",
    "hour": r"h|hh|hr|hours?|stunde",
    "minute": r"mi|min|minutes?",
    "second": r"s|ss|sec|seconds?",
}
NEXT = {
    "year": "month",
    "month": "day",
    "day": "hour",
    "day of the year": "hour",
    "date": "hour",
    "hour": "minute",
    "minute": "second",
}
#: The seconds in each part of a day, and its largest value.
OF_A_DAY = {"hour": (3600, 24), "minute": (60, 59), "second": (1, 60)}
#: The patterns for each set of larger parts, with single spaces between them.
PATTERNS: dict[tuple[str, ...], tuple[str, ...]] = {
    (): (),
    ("date",): (),
    ("day",): (),
    ("day of the year",): (),
    ("year", "quarter"): ("%Y %m", "%y %m"),
    ("year", "month"): ("%Y %m", "%Y %b", "%y %m", "%y %b"),
    ("year", "week"): ("%G %V",),
    ("year", "day of the year"): ("%Y %j", "%y %j"),
    ("year", "month", "day"): ("%Y %m %d", "%Y %b %d", "%y %m %d", "%y %b %d"),
    ("month", "day"): ("%m %d", "%b %d"),
}
CLOCK = r"\d{1,2}:\d\d[\d:.,]*\s*(?:[ap]m)?\s*(?:z|utc|gmt|[-+][\d:]+)?"
DOTTED_CLOCK = r"\d\d?\.\d\d\.\d\d"


def clock_seconds(clocks: pd.Series) -> pd.Series:
    """Times of day as seconds since midnight, with NaN for a text that is none."""
    distinct = pd.Series(clocks.unique(), dtype=object)
    texts = distinct.str.replace(r"^(\d\d?)\.(\d\d)\.(\d\d)$", r"\1:\2:\3", regex=True)
    texts = texts.where(texts.str.fullmatch(CLOCK, case=False), "none")
    is_day_end = texts.str.fullmatch(r"24:00(?::00)?")
    dates = parsed("2000-01-01 " + texts.mask(is_day_end, "0:00"), "mixed")
    seconds = (dates - pd.Timestamp("2000")) / pd.Timedelta(seconds=1) + 86_400 * is_day_end
    return clocks.map(seconds.set_axis(distinct)).astype(float)


def _part(column: Column, before: Sequence[str], is_last: bool) -> str | None:
    """What a column holds, by its cells, by its name, or by the part that comes before it."""
    sample, name = min(column.cells), re.sub(r"\s*[(\[].*", "", key(column.name))
    if re.fullmatch(CLOCK, sample, re.I) or (before and re.fullmatch(DOTTED_CLOCK, sample)):
        return "clock"
    if re.fullmatch(MONTH, sample, re.I):
        return "month"
    if re.fullmatch(r"[Qq][1-4]", sample):
        return "quarter"
    values = column.floats()
    if (DATE.match(sample) and np.isnan(values).all()) or re.fullmatch(r"\d{8}", sample):
        return "date"
    largest = np.nanmax(values, initial=0)
    part = next((part for part, names in NAMES.items() if re.fullmatch(names, name)), None)
    if name in ("m", "mm", "mn"):
        part = "minute" if "hour" in before else "month"
    if part is None and not before:
        return "year" if re.fullmatch(r"[12]\d{3}(\.0*)?", sample) else None
    if part is None:
        part = NEXT.get(before[-1])
        # After a year, numbers that end elsewhere than at 12 may be quarters, weeks or days.
        if part == "month" and (largest > 12 or (largest < 12 and is_last)):
            return None
    return part


def parts_of(columns: Sequence[Column]) -> tuple[str, ...]:
    """The part of a time that each column holds."""
    parts: list[str] = []
    for column in columns:
        parts.append(_part(column, parts, column is columns[-1]) or "unknown")
    if "year" in parts and "month" not in parts and "day" in parts:
        at = parts.index("day")
        parts[at] = "day of the year" if np.nanmax(columns[at].floats(), initial=0) > 31 else "day"
    larger = larger_parts(parts)
    smaller = set(parts) - set(larger)
    has_days = not larger or larger[-1] in ("date", "day", "day of the year")
    clocks = ({"clock"}, {"hour"}, {"hour", "minute"}, {"hour", "minute", "second"})
    fits = larger in PATTERNS and (not smaller or (has_days and smaller in clocks))
    if not fits or len(set(parts)) < len(parts):
        cells = " ".join(column.cells[0][:20] for column in columns)
        raise InputError(
            f"Cannot tell how {', '.join(repr(column.name) for column in columns)} make one time, "
            f"as in {cells!r}. Give year, month, day, hour and so on, or a date and a time, or add "
            "a pattern such as --time-format '%Y %j' (day of the year) or '%Y %q' (quarter)."
        )
    return tuple(parts)


def larger_parts(parts: Sequence[str]) -> tuple[str, ...]:
    """The parts that name the day, from the largest."""
    return tuple(part for part in ("date", *NAMES) if part in parts and part not in OF_A_DAY)


def joined(columns: Sequence[Column]) -> Column:
    """The columns as one, with a space between their cells."""
    if len(columns) == 1:
        return columns[0]
    whole = ([cell.removesuffix(".0") for cell in column.cells] for column in columns)
    cells = list(map(" ".join, zip(*whole, strict=True)))
    return replace(columns[0], name=", ".join(column.name for column in columns), cells=cells)


def days_and_seconds(
    columns: Sequence[Column], parts: Sequence[str]
) -> tuple[Column | None, np.ndarray]:
    """The parts that name the day as one column, and the others as seconds since midnight."""
    by_part = dict(zip(parts, columns, strict=True))
    seconds = np.zeros(len(columns[0].cells))
    for part, column in by_part.items():
        if part == "clock":
            clocks = clock_seconds(column.texts())
            column.refuse(clocks.isna(), UNREADABLE)
            seconds += clocks.to_numpy()
        elif part in OF_A_DAY:
            (length, largest), values = OF_A_DAY[part], column.floats()
            column.refuse(
                ~((values >= 0) & (values <= largest)),
                f"is no {part} from 0 to {largest}. Correct it, or give a pattern for all the "
                "time columns, such as --time-format '%Y-%m-%d %H%M'.",
            )
            seconds += length * values
        elif part == "quarter":
            by_part[part] = replace(column, cells=[f"q{c.lstrip('Qq')}" for c in column.cells])
        elif part == "year":
            by_part[part] = replace(column, cells=[cell.zfill(2) for cell in column.cells])
    larger = [by_part[part] for part in larger_parts(parts)]
    return joined(larger) if larger else None, seconds
