"""What a user may ask of a table. The command, the function and the chapter share these rules."""

import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Any

from nodegen._core.errors import InputError
from nodegen._core.validation import Several, Text, split_at_commas

MOST_BYTES = 200_000_000
MOST_ROWS = 2_000_000
#: The header must be among this many first lines.
HEAD_LINES = 500
MOST_INPUTS = 200
MOST_VALUES = 20
SEPARATORS = {"tab": "\t", "semicolon": ";", "bar": "|", "comma": ",", "space": " "}
INPUTS = Several(Text(), 0, MOST_INPUTS)
VALUES = Several(Text(), 1, MOST_VALUES)
TIME = Several(Text(), 0, 6)
CELLS = Several(Text(), 0, 1000, different=False)
DECIMAL = Text(("auto", "point", "comma"))
DATE_ORDER = Text(("auto", "dmy", "mdy", "ymd", "dm", "md", "my", "ym"))
SEPARATOR = Text(("auto", *SEPARATORS))
QUOTES = Text(("auto", "stray", "multiline"))
SKIP_OR_KEEP = Text(("auto", "skip", "keep"))
WRAP = Text(("auto", "yes", "no"))


@dataclass(frozen=True)
class Wanted:
    """The columns that a user asks for, each by its name or its position."""

    time: list[str]
    inputs: list[str]
    values: list[str]
    #: One column, or none.
    group: list[str]

    @property
    def columns(self) -> list[str]:
        return [*self.time, *self.inputs, *self.values, *self.group]


@dataclass(frozen=True)
class Answers:
    """A user's answers to the questions that a file can raise. ``read_table`` describes them."""

    missing: list[str]
    not_missing: list[str]
    categories: list[str]
    strip: list[str]
    decimal: str
    date_order: str
    time_format: str | None
    wrap: str
    sheet: str | None
    header: int | None
    separator: str
    skip_lines: list[range]
    quotes: str
    comments: str
    short_rows: str
    totals: str


def texts(given: Any) -> list[Any]:
    """One value or several as a list, with numbers as their text."""
    if given is None or (isinstance(given, str) and not given):
        return []
    listed = isinstance(given, Iterable) and not isinstance(given, str)
    return [
        str(item) if isinstance(item, Real) else item for item in (given if listed else [given])
    ]


def checked_columns(time: Any, inputs: Any, values: Any, group: Any) -> Wanted:
    def names(role: str, rule: Several, given: Any) -> Any:
        return rule.checked(role, [name for name in texts(given) if str(name).strip()])

    wanted = Wanted(
        names("time", TIME, time),
        names("inputs", INPUTS, inputs),
        names("values", VALUES, values),
        names("group", Several(Text(), 0, 1), group),
    )
    if bool(wanted.time) == bool(wanted.inputs):
        raise InputError("Give either a time column, for a curve, or input columns, for a map.")
    return wanted


def checked_lines(given: Any) -> list[range]:
    """Lines such as ``2``, ``"5,7-9"`` or ``"40-"``, which runs to the end of the file."""
    spans = []
    for part in ",".join(CELLS.checked("skip_lines", texts(given))).replace(",", " ").split():
        match = re.fullmatch(r"([0-9]{1,9})(-([0-9]{1,9})?)?", part)
        last = match and int(match[3] or (10**9 if match[2] else match[1]))
        if not match or not last or not 1 <= int(match[1]) <= last:
            raise InputError(f"The lines to skip must be like 2,7-9,40-, but include {part!r}.")
        spans.append(range(int(match[1]), last + 1))
    return spans


def typed(option: str, value: str) -> str:
    """An option with its value, as a shell and argparse need it."""
    like_an_option = value.startswith("-") and not re.fullmatch(r"-\d*\.?\d+", value)
    return f"{option}{'=' if like_an_option else ' '}{shlex.quote(value)}"


LISTED: dict[str, Any] = {"type": split_at_commas, "action": "extend", "metavar": "COLUMN,..."}
#: The options that settle how a file is read, as argparse takes them, under their names
#: in ``read_table``.
READING_FLAGS: dict[str, dict[str, Any]] = {
    "missing": {"action": "append", "metavar": "VALUE", "help": "a code for a missing value"},
    "not_missing": {"action": "append", "metavar": "VALUE", "help": "a value that is real data"},
    "categories": LISTED | {"help": "inputs that are categories, though they hold numbers"},
    "strip": {"action": "append", "metavar": "TEXT", "help": "a flag or unit beside numbers"},
    "decimal": {"choices": DECIMAL.choices, "help": "if 1.234 is ambiguous"},
    "date_order": {"choices": DATE_ORDER.choices, "help": "if 01/02/03 is ambiguous"},
    "time_format": {"metavar": "PATTERN", "help": "a pattern such as %%Y%%j, or number"},
    "wrap": {"choices": WRAP.choices, "help": "if the times pass midnight or New Year"},
    "sheet": {"metavar": "NAME", "help": "the sheet of a workbook"},
    "header": {"type": int, "metavar": "LINE", "help": "the line of the names, or 0 for none"},
    "separator": {"choices": SEPARATOR.choices, "help": "what sets the cells apart"},
    "skip_lines": {"action": "append", "metavar": "LINES", "help": "to leave out, as in 2,7-9,40-"},
    "quotes": {"choices": QUOTES.choices, "help": "if a quote closes on a later line"},
    "comments": {"choices": SKIP_OR_KEEP.choices, "help": "if rows start with #"},
    "short_rows": {"choices": SKIP_OR_KEEP.choices, "help": "if rows lack a cell"},
    "totals": {"choices": SKIP_OR_KEEP.choices, "help": "if a row may hold totals"},
}
