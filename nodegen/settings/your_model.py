"""Parameters of the chapter that certifies the reader's own model or table."""

from collections.abc import Mapping
from typing import Any

from nodegen.errors import InputError
from nodegen.settings import Settings
from nodegen.settings.rules import SEED, Flag, Number, Rule, Several, Text, Whole
from nodegen.tables import options

#: The parameters that go to ``read_table``, under its names.
READING: dict[str, Rule] = {
    "time": Text(),
    "inputs": options.INPUTS,
    "values": Several(Text(), 0, options.MOST_VALUES),
    "group": Text(),
    "missing": options.CELLS,
    "not_missing": options.CELLS,
    "categories": options.CELLS,
    "strip": options.CELLS,
    "decimal": options.DECIMAL,
    "date_order": options.DATE_ORDER,
    "time_format": Text(),
    "wrap": options.WRAP,
    "sheet": Text(),
    "header": Whole(-1),
    "separator": options.SEPARATOR,
    "skip_lines": Text(),
    "quotes": options.QUOTES,
    "comments": options.SKIP_OR_KEEP,
    "totals": options.SKIP_OR_KEEP,
}
UNSET: tuple[Any, ...] = ("", [], "auto", -1)


def reading_options(given: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords for ``read_table`` among the chapter's parameters, less those left unset."""
    found = {name: given[name] for name in READING if name in given}
    # A column may well be called "auto".
    named = {name for name in ("time", "group", "sheet") if found.get(name)}
    return {name: value for name, value in found.items() if name in named or value not in UNSET}


def _check_table(given: Mapping[str, Any]) -> None:
    """Read the reader's file now, so that a bad one is refused before anything is trained."""
    chosen = reading_options(given)
    if not given.get("file"):
        if chosen:
            raise InputError(f"{next(iter(chosen))} says how to read a file. Set file too.")
        return
    if given["file"] == "-":
        raise InputError("A chapter cannot read standard input. Set file to a path.")
    if given.get("group") and given.get("independent"):
        raise InputError("Rows in groups are not independent. Set group or independent.")
    from nodegen.tables import read_table

    read_table(given["file"], **{"values": []} | chosen)


SETTINGS = Settings(
    rules={
        "seed": SEED,
        "rows": Whole(100, 5000),
        "epochs": Whole(1, 1000),
        "delta": Number(0.001, 0.5),
        "file": Text(),
        "independent": Flag(),
        **READING,
    },
    paper={"rows": 2000, "epochs": 200},
    seconds=(30, 45),
    joint_check=_check_table,
)
