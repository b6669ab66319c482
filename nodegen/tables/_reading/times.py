"""The time of each row, from plain numbers, dates or times of day."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
import pandas as pd

from nodegen._core.errors import InputError
from nodegen.tables._reading import time_parts
from nodegen.tables._reading.account import listed
from nodegen.tables._reading.cells import Column
from nodegen.tables._reading.dates import UNREADABLE, DateFormat, packed_dates, written_dates
from nodegen.tables._reading.numbers import as_number
from nodegen.tables._reading.time_parts import CLOCK, DOTTED_CLOCK, clock_seconds
from nodegen.tables.options import Answers

#: Unix seconds from 1985 to 2100. Taking a number for one changes only the report's axis.
UNIX_SECONDS = (4.7e8, 4.1e9)
UNIX_UNITS = {1: "seconds", 10**3: "milliseconds", 10**6: "microseconds", 10**9: "nanoseconds"}
DAY_AND_CLOCK = re.compile(rf"(?i)^(.*?)[\sT,]*({CLOCK}|(?<=\d\s){DOTTED_CLOCK})?$")
ISO = DateFormat("ISO8601")
DAY = 86_400
SECOND = pd.Timedelta(seconds=1)
LONGEST_TIME = 80

#: Numbers, or a Series of dates.
Moments: TypeAlias = np.ndarray | pd.Series


@dataclass(frozen=True)
class Spelling:
    """How a table writes its times, so that further ones can be read alike."""

    #: One of number, unix, clock and date.
    kind: str = "number"
    format: DateFormat | None = None
    #: What each column holds, if there are several and no pattern was given.
    parts: tuple[str, ...] = ()
    per_second: int = 1
    #: The earliest Unix time or number in the table's unit. An int if it is too long for a float.
    earliest: float = 0
    #: The seconds in a day or a year, if the times name none and run on into the next.
    period: float = 0


@dataclass(frozen=True)
class Times:
    """Times as offsets from the earliest, which keeps their precision."""

    offsets: np.ndarray
    #: The earliest time. If it is a date, the offsets are in seconds.
    origin: float | np.datetime64
    spelling: Spelling

    def restored(self, offsets: np.ndarray) -> np.ndarray:
        """``offsets`` as the numbers or dates that the file has."""
        if isinstance(self.origin, np.datetime64):
            return self.origin + (offsets * 1e6).round().astype("timedelta64[us]")
        return self.origin + offsets

    def shown(self, offset: float) -> str:
        (time,) = self.restored(np.array([offset], float))
        if isinstance(time, np.datetime64):
            return str(np.datetime_as_string(time, unit="auto")).replace("T", " ")
        if self.spelling.kind == "clock":
            days, seconds = divmod(time, DAY)
            clock = (pd.Timestamp(0) + seconds * SECOND).round("us").time()
            return f"{clock}{f' on day {days + 1:.0f}' * bool(days)}"
        return f"{time:.15g}"

    def _since_origin(self, moments: Moments) -> np.ndarray:
        if isinstance(moments, pd.Series):
            return ((moments - pd.Timestamp(self.origin)) / SECOND).to_numpy()
        return moments - self.origin

    def offsets_of(self, columns: Sequence[Column]) -> np.ndarray:
        """Further times as offsets. They are spelled as the table's are, or as ISO dates."""
        spelling, column = self.spelling, time_parts.joined(columns)
        is_dated = isinstance(self.origin, np.datetime64)
        if is_dated and all(re.match(r"\d{4}-\d\d(-|$)", cell) for cell in column.cells):
            dates = ISO.parse(column.texts())
            if not dates.hasnans:
                return self._since_origin(dates)
        numbers = np.array([as_number(cell) for cell in column.cells])
        if spelling.format is None and not np.isnan(numbers).any():
            if spelling.earliest > 2**53 and all(map(str.isdecimal, column.cells)):
                return _less(column, int(spelling.earliest)) / spelling.per_second
            start = spelling.earliest if isinstance(self.origin, np.datetime64) else self.origin
            return (numbers - start) / spelling.per_second
        moments = _as_spelled(columns, spelling)
        gaps = np.asarray(pd.isna(moments)) | (is_dated != isinstance(moments, pd.Series))
        if spelling.format and "." not in spelling.format.pattern:
            # Pandas would take the middle of 2021, written 2021.5, for May.
            gaps = gaps | column.texts().str.fullmatch(r"\d{4}\.(?!0$)\d+").to_numpy(bool)
        column.refuse(gaps, f"is not a time like the table's, which start at {self.shown(0)}.")
        offsets = self._since_origin(moments)
        if spelling.period and self.offsets.max() >= spelling.period:
            exact = "ISO dates" if is_dated else "seconds since the first midnight"
            raise column.complaint(0, f"occurs more than once in the record. Give {exact}.")
        return offsets % spelling.period if spelling.period else offsets


def _less(column: Column, earliest: int) -> np.ndarray:
    return np.array([int(cell) - earliest for cell in column.cells], dtype=float)


def _days_and_clocks(column: Column) -> tuple[pd.Series, pd.Series]:
    # Long text would be slow to match.
    texts = column.texts().mask(lambda cells: cells.str.len() > LONGEST_TIME, "?")
    days, clocks = (part for _, part in texts.str.extract(DAY_AND_CLOCK).items())
    return days.fillna("?"), clock_seconds(clocks.fillna("0:00"))


def _later(moments: Moments | None, seconds: np.ndarray) -> Moments:
    """Days, as dates or as numbers, with a time of day added."""
    if moments is None:
        return seconds
    if isinstance(moments, pd.Series):
        return moments + pd.to_timedelta((seconds * 1e6).round(), unit="us").as_unit("us")
    return moments + seconds / DAY


def _as_spelled(columns: Sequence[Column], spelling: Spelling) -> Moments:
    """The times under a known spelling, with NaN or NaT for those that do not fit it."""
    column, format = time_parts.joined(columns), spelling.format
    if spelling.parts and len(columns) == len(spelling.parts):
        day, seconds = time_parts.days_and_seconds(columns, spelling.parts)
        if day is None:
            return seconds
        return _later(format.parse(day.texts()) if format else day.floats(), seconds)
    if format is None:
        is_clock = spelling.kind == "clock"
        return clock_seconds(column.texts()).to_numpy() if is_clock else column.floats()
    if format.is_spaced:
        days, clocks = _days_and_clocks(column)
        return _later(format.parse(days), clocks.to_numpy())
    dates = format.parse(column.texts())
    return _since_midnight(dates) if spelling.kind == "clock" else dates


def _since_midnight(dates: pd.Series) -> np.ndarray:
    return ((dates - dates.dt.normalize()) / SECOND).to_numpy()


def _stated(column: Column, pattern: str) -> tuple[Spelling, Moments]:
    try:
        if "%" not in pattern:
            raise ValueError("it has no part such as %Y")
        format, dates = DateFormat(pattern).with_best_year(column.texts())
    except (ValueError, re.error) as error:
        cause = str(error).splitlines()[0].rstrip(".")
        raise InputError(f"{pattern!r} is no pattern for --time-format: {cause}.") from None
    column.refuse(dates.isna(), f"does not fit --time-format {pattern!r}.")
    if format.has_year or re.search("%[mbBdj]", pattern):
        return Spelling("date", format), dates
    return Spelling("clock", format), _since_midnight(dates)


def _written(column: Column, order: str, patterns: Sequence[str] = ()) -> tuple[Spelling, Moments]:
    """Dates, times of day, or both."""
    texts = column.texts()
    if patterns:
        format, dates = written_dates(column, texts, order, patterns)
        return Spelling("date", format), dates
    if not ISO.parse(texts[:1]).hasnans and not (dates := ISO.parse(texts)).hasnans:
        return Spelling("date", ISO), dates
    days, seconds = _days_and_clocks(column)
    column.refuse(seconds.isna(), UNREADABLE)
    if (days == "").all():
        return Spelling("clock"), seconds.to_numpy()
    format, dates = written_dates(column, days, order)
    return Spelling("date", format), _later(dates, seconds.to_numpy())


def _from_parts(columns: Sequence[Column], order: str) -> tuple[Spelling, Moments]:
    parts = time_parts.parts_of(columns)
    day, seconds = time_parts.days_and_seconds(columns, parts)
    if day is None:
        return Spelling("clock", parts=parts), seconds
    patterns = time_parts.PATTERNS[time_parts.larger_parts(parts)]
    if patterns or not day.is_mostly_numbers():
        spelling, days = _written(day, order, patterns)
    elif np.isnan(numbers := day.floats()).any():
        raise day.complaint(int(np.isnan(numbers).argmax()), UNREADABLE)
    elif packed := packed_dates(day, numbers, order):
        spelling, days = Spelling("date", packed[0]), packed[1]
    elif "date" in parts:
        raise day.complaint(0, UNREADABLE)
    else:
        spelling, days = Spelling(), numbers
    if isinstance(days, pd.Series):
        day.refuse(_since_midnight(days) > 0, "has its own time of day. Give it alone as --time.")
    return replace(spelling, parts=parts), _later(days, seconds)


def _from_numbers(column: Column, values: np.ndarray, may_be_unix: bool) -> Times:
    origin, offsets, earliest = values.min(), values - values.min(), values.min()
    if values.max() > 2**53 and all(map(str.isdecimal, column.cells)):
        earliest = min(map(int, column.cells))
        offsets = _less(column, earliest)
    for per_second in UNIX_UNITS if may_be_unix else ():
        if UNIX_SECONDS[0] <= origin / per_second and values.max() / per_second <= UNIX_SECONDS[1]:
            start = np.datetime64(round(origin / per_second * 1e6), "us")
            spelling = Spelling("unix", per_second=per_second, earliest=earliest)
            return Times(offsets / per_second, start, spelling)
    return Times(offsets, float(origin), Spelling(earliest=earliest))


def _turns(seconds: np.ndarray, period: float) -> np.ndarray:
    """How often the times have passed midnight or New Year by each row, if they seem to have."""
    steps = np.diff(seconds)
    back, forth = (steps < 0).sum(), (steps > 0).sum()
    if min(back, forth) <= (back + forth) / 5:
        direction = 1 if forth >= back else -1
        turns = direction * np.append(0, np.cumsum(direction * steps < -period / 4))
        if turns.any():
            return turns - turns.min()
    distinct = np.unique(seconds)
    gaps = np.diff(distinct, append=distinct[0] + period)
    is_apart = gaps.max() > max(period / 4, gaps[-1]) and gaps.max() > 2 * np.median(gaps)
    return (seconds <= distinct[gaps.argmax()]) * int(is_apart)


def _unwrapped(
    column: Column, spelling: Spelling, moments: Moments, wrap: str
) -> tuple[Spelling, Moments]:
    """Times that name no day, or dates that name no year, as one run."""
    if isinstance(moments, pd.Series):
        period, start, whole = DAY * (365 + moments[0].is_leap_year), "New Year", "year"
        seconds = ((moments - moments.min()) / SECOND).to_numpy()
    else:
        period, start, whole, seconds = DAY, "midnight", "day", moments
    turns = _turns(seconds, period)
    if wrap == "no" or not turns.any():
        return spelling, moments
    if wrap == "auto":
        raise column.complaint(
            int((turns != turns[0]).argmax()),
            f"names no {whole}, and the times seem to pass {start}. Add --wrap yes if they run on "
            f"into the next {whole}, or --wrap no to put them all in one.",
        )
    spelling = replace(spelling, period=period)
    if not isinstance(moments, pd.Series):
        return spelling, moments + period * turns
    if (is_leap_day := ((moments.dt.month == 2) & (moments.dt.day == 29)).to_numpy()).any():
        turns = turns - turns[is_leap_day].min()
    return spelling, _later(moments, (period * turns).astype(float))


def read_times(columns: Sequence[Column], numbers: np.ndarray | None, answers: Answers) -> Times:
    """The times of one column or several. ``numbers`` is the one column, if it holds numbers."""
    column, pattern = columns[0], answers.time_format
    if pattern and pattern != "number":
        spelling, moments = _stated(time_parts.joined(columns), pattern)
    elif len(columns) > 1:
        spelling, moments = _from_parts(columns, answers.date_order)
    elif numbers is None:
        spelling, moments = _written(column, answers.date_order)
    elif not pattern and (packed := packed_dates(column, numbers, answers.date_order)):
        spelling, moments = Spelling("date", packed[0]), packed[1]
    else:
        return _from_numbers(column, numbers, not pattern)
    if spelling.kind == "clock" or (spelling.format and not spelling.format.has_year):
        spelling, moments = _unwrapped(column, spelling, moments, answers.wrap)
    first = moments.min()
    if isinstance(moments, pd.Series):
        offsets = ((moments - first) / SECOND).to_numpy()
        origin = first.as_unit("ns" if first.nanosecond else "us").to_datetime64()
        return Times(offsets, origin, spelling)
    return Times(moments - first, float(first), spelling)


def how_read(columns: Sequence[Column], times: Times) -> str:
    """One sentence on how the times were read, with the latest as an example."""
    spelling, row = times.spelling, int(times.offsets.argmax())
    kind = {
        "number": "days" if spelling.parts else "plain numbers",
        "unix": f"Unix {UNIX_UNITS[spelling.per_second]}",
        "clock": "times of day",
        "date": "dates",
    }[spelling.kind]
    if spelling.kind == "date" and spelling.format and not spelling.format.has_year:
        kind += f" with no year, for which {spelling.format.year} stands in"
    if spelling.parts:
        kind += f", from {listed(spelling.parts, 6).replace('clock', 'time of day')}"
    cells = " ".join(column.cells[row].removesuffix(".0") for column in columns)
    time = times.shown(times.offsets[row])
    is_evident = cells == time or (spelling.kind == "number" and not spelling.parts)
    return f"The times were read as {kind}{f': {cells!r} is {time}' * (not is_evident)}."
