"""The command ``nodegen certify``. Heavy imports wait until the input is known to be good."""

import argparse
import csv
import json
import tempfile
from pathlib import Path
from typing import Any

from nodegen.errors import InputError
from nodegen.settings.rules import SEED
from nodegen.tables.options import DATE_ORDER, DECIMAL, DELTA, LOSS_CAP


def _names(text: str) -> list[str]:
    """Names between commas. As in a CSV file, quotes keep a comma inside a name."""
    (names,) = csv.reader([" ".join(text.splitlines())], skipinitialspace=True)
    return [name for name in names if name.strip()]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="a CSV file whose columns have names")
    kind = parser.add_mutually_exclusive_group(required=True)
    kind.add_argument("--time", metavar="COLUMN", help="fit a curve against this column")
    listed: dict[str, Any] = {"type": _names, "action": "extend", "metavar": "COLUMN,..."}
    kind.add_argument("--inputs", help="fit a map from these columns", **listed)
    add("--values", required=True, help="the columns to predict", **listed)
    add("--group", metavar="COLUMN", help="rows that agree in this column are one subject")
    add("--independent", action="store_true", help="the rows are independent, though they repeat")
    add("--json", action="store_true", help="print the result as one JSON object")
    add("--out", type=Path, default="_build", metavar="DIR", help="for the page (default: _build)")
    add("--loss-cap", type=float, metavar="M", help="the most that one row's error counts")
    add("--delta", type=float, default=0.05, help="the chance of a false bound (default: 0.05)")
    add("--seed", type=int, default=0, help="for the split and the fit (default: 0)")
    add("--decimal", choices=DECIMAL.choices, default="auto", help="if 1.234 is ambiguous")
    add("--date-order", choices=DATE_ORDER.choices, default="auto", help="if 01/02/03 is ambiguous")


def _unwritable(path: Path, error: OSError) -> InputError:
    return InputError(f"Cannot write to {str(path)!r}: {error.strerror}. Give another --out.")


def run(args: argparse.Namespace) -> int:
    SEED.checked("--seed", args.seed)
    DELTA.checked("--delta", args.delta)
    if args.loss_cap is not None:
        LOSS_CAP.checked("--loss-cap", args.loss_cap)
    from nodegen.tables.reading import read_table

    table = read_table(
        args.file,
        time=args.time,
        inputs=args.inputs or (),
        values=args.values,
        group=args.group,
        decimal=args.decimal,
        date_order=args.date_order,
    )
    try:
        args.out.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=args.out).close()
    except OSError as error:
        raise _unwritable(args.out, error) from None
    from nodegen.display import Progress
    from nodegen.tables import report
    from nodegen.tables.study import certify_table

    result = certify_table(
        table,
        loss_cap=args.loss_cap,
        delta=args.delta,
        seed=args.seed,
        **({"independent": True} if args.independent else {}),
        progress=Progress("Fitting and certifying"),
    )
    page = args.out / f"{args.file.stem}-certificate.html"
    try:
        page.write_text(report.page(result), encoding="utf-8")
    except OSError as error:
        raise _unwritable(page, error) from None
    if args.json:
        print(json.dumps(result.to_dict() | {"page": str(page)}, indent=2, allow_nan=False))
    else:
        print(f"{report.plain_text(result)}\n\nThe fit, residuals and bounds are in {page}")
    return 0
