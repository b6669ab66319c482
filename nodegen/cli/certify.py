"""The command ``nodegen certify``. Heavy imports wait until the input is known to be good."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from nodegen import tables
from nodegen._core.errors import InputError
from nodegen._core.validation import CAP, DELTA, SEED
from nodegen.tables import options

#: The longest start of a page's name, in bytes. File systems allow 255 for the whole.
LONGEST_STEM = 180


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help="a table as text, .gz or .xlsx, or - for standard input")
    kind = parser.add_mutually_exclusive_group(required=True)
    kind.add_argument(
        "--time",
        action="append",
        metavar="COLUMN,...",
        help="fit a curve against this column, or against several such as year,month",
    )
    kind.add_argument("--inputs", help="fit a map from these columns", **options.LISTED)
    add(
        "--values",
        required=True,
        help="the columns to predict, by name or position",
        **options.LISTED,
    )
    subjects = parser.add_mutually_exclusive_group().add_argument
    subjects("--group", metavar="COLUMN", help="rows that agree in this column are one subject")
    subjects("--independent", action="store_true", help="the rows are independent draws")
    add("--json", action="store_true", help="print the result as one JSON object")
    add("--out", type=Path, default="_build", metavar="DIR", help="for the page (default: _build)")
    add("--loss-cap", type=float, metavar="M", help="the most that one row's error counts")
    add("--delta", type=float, default=0.05, help="the chance of a false bound (default: 0.05)")
    add("--seed", type=int, default=0, help="for the split and the fit (default: 0)")
    options.add_flags(parser)


def page_name(file: str, sheet: str | None = None) -> str:
    """The page's name for a file such as ``co2.csv``, ``co2.csv.gz`` or ``-``."""
    path = Path("stdin" if file == "-" else file)
    stem = Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem
    if sheet:
        stem += "-" + "".join(letter if letter.isalnum() else "-" for letter in sheet)
    short = stem.encode(errors="replace")[:LONGEST_STEM].decode(errors="ignore")
    return f"{short}-certificate.html"


def run(args: argparse.Namespace) -> int:
    SEED.checked("--seed", args.seed)
    DELTA.checked("--delta", args.delta)
    if args.loss_cap is not None:
        CAP.checked("--loss-cap", args.loss_cap)
    keywords = options.ROLES.keys() | options.ANSWERS.keys()
    given = {name: value for name, value in vars(args).items() if name in keywords}
    table = tables.read_table(args.file, **given)
    try:
        args.out.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=args.out).close()
    except OSError as error:
        raise InputError(
            f"Cannot write to {str(args.out)!r}: {error.strerror}. Give another --out."
        ) from None
    from nodegen.display import Progress, table_report
    from nodegen.publish.output import write_keeping

    result = tables.certify_table(
        table,
        loss_cap=args.loss_cap,
        delta=args.delta,
        seed=args.seed,
        independent=args.independent,
        progress=Progress("Fitting and certifying"),
    )
    page = args.out / page_name(args.file, given.get("sheet"))
    if kept := write_keeping(page, table_report.page(result)):
        print(f"An earlier, different {page.name} is kept as {kept}", file=sys.stderr)
    if args.json:
        print(json.dumps(result.to_dict() | {"page": str(page)}, indent=2, allow_nan=False))
    else:
        print(f"{table_report.plain_text(result)}\n\nThe fit, residuals and bounds are in {page}")
    return 0
