"""Parameters of the chapter that certifies the reader's own model or table."""

import argparse
import shlex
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
    "decimal": options.DECIMAL,
    "date_order": options.DATE_ORDER,
}


def reading_options(given: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords for ``read_table`` that the chapter's parameters set.

    ``reading`` holds further options as the command takes them, as that is how errors name them.
    """
    found = argparse.Namespace(**{name: given[name] for name in READING if given.get(name)})
    parser = argparse.ArgumentParser(add_help=False, exit_on_error=False, allow_abbrev=False)
    for name, settings in options.READING_FLAGS.items():
        parser.add_argument(f"--{name.replace('_', '-')}", default=argparse.SUPPRESS, **settings)
    try:
        unknown = parser.parse_known_args(shlex.split(given.get("reading", "")), found)[1]
    except (argparse.ArgumentError, ValueError) as error:
        raise InputError(f"Correct the parameter reading: {error}.") from None
    if unknown:
        raise InputError(
            f"reading takes options for reading a file, such as --header 3, but has {unknown[0]!r}."
        )
    return vars(found)


def _check_table(given: Mapping[str, Any]) -> None:
    """Read the reader's file now, so that a bad one is refused before anything is trained."""
    chosen = reading_options(given)
    if not given.get("file"):
        if named := [name for name in chosen if chosen[name] != "auto"]:
            raise InputError(f"{named[0]} says how to read a file. Set file too.")
        return
    if given["file"] == "-":
        raise InputError("A chapter cannot read standard input. Set file to a path.")
    if given.get("group") and given.get("independent"):
        raise InputError("Rows in groups are not independent. Set group or independent.")
    from nodegen.tables import read_table

    chosen.setdefault("values", [])
    read_table(given["file"], **chosen)


SETTINGS = Settings(
    rules={
        "seed": SEED,
        "rows": Whole(100, 5000),
        "epochs": Whole(1, 1000),
        "delta": Number(0.001, 0.5),
        "file": Text(),
        "independent": Flag(),
        "reading": Text(),
        **READING,
    },
    paper={"rows": 2000, "epochs": 200},
    seconds=(30, 45),
    joint_check=_check_table,
)
