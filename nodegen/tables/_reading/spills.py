"""Notice numbers such as 1,005 that lack quotes in a CSV file, and so spill into the next cell."""

import re
from collections.abc import Iterator
from statistics import median

from nodegen._core.errors import InputError
from nodegen.tables._reading.layout import Layout

THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2},[0-9]{3}(?:\.[0-9]+)?")
DECIMALS = re.compile(r"[-+]?[0-9]+,[0-9]+(?:\.[0-9]+)?")
UNSIGNED = re.compile(r"[0-9]+(?:\.[0-9]+)?")
ROWS_SEEN = 1000


def check_spills(
    records: Iterator[tuple[int, list[str]]], shapes: set[tuple[int, bool]], layout: Layout
) -> None:
    """Raise InputError if the longest rows are so because a comma splits one of their numbers.

    ``shapes`` has each row's count of cells, with whether the last is filled.
    """
    longest = length, is_filled = max(shapes, default=(0, False))
    width, wanted = len(layout.names), layout.places.columns
    named = max((place for place, name in enumerate(layout.names, 1) if name), default=width)
    overflows = (is_filled and length > named) or length > max(
        width, min(shapes, default=longest)[0]
    )
    number = DECIMALS if overflows else THOUSANDS
    places = range(min(max(wanted) + 1, length - 1))
    splits: list[tuple[int, int, list[str]]] = []
    short: list[list[str]] = []
    for line, cells in records:
        if line < layout.first_line or not layout.head.conforms(cells):
            continue
        if (len(cells), bool(cells[-1])) != longest:
            short += [cells] * (len(short) < ROWS_SEEN)
        elif len(splits) < ROWS_SEEN:
            if not (found := [p for p in places if number.fullmatch(",".join(cells[p : p + 2]))]):
                return
            splits += [(place, line, cells[place : place + 2]) for place in found]
        elif len(short) == ROWS_SEEN or len(shapes) < 2:
            break
    for place in sorted({place for place, *_ in splits}, reverse=True):
        lines, pairs = zip(*((line, pair) for at, line, pair in splits if at == place), strict=True)
        others = [cell.lstrip("-") for cells in short for cell in cells[place : place + 1]]
        whole = [float(cell) for cell in others if UNSIGNED.fullmatch(cell)]
        # The start of a split number is far smaller than the numbers that were left whole.
        drops = whole and 5 * median(abs(float(start)) for start, _ in pairs) < median(whole)
        may_be_padded = len(shapes) < 2 and (place + 1 in wanted or place not in wanted)
        if overflows or drops or (not may_be_padded and any(rest[0] == "0" for _, rest in pairs)):
            raise InputError(
                f"Line {lines[0]}: {','.join(pairs[0])!r} may be one number that its comma splits "
                "into two cells. Save the file with such numbers in quotes, or add --separator "
                "comma if every comma ends a cell."
            )
