"""Notice numbers such as 1,005 that lack quotes in a CSV file, and so spill into the next cell."""

import re
from collections.abc import Iterator
from statistics import median

from nodegen.errors import InputError
from nodegen.tables.layout import Layout

LEAD = re.compile(r"[-+]?[1-9][0-9]{0,2}")
THOUSANDS = re.compile(r"[0-9]{3}(?:\.[0-9]+)?")
WHOLE = re.compile(r"[-+]?[0-9]+")
DECIMALS = re.compile(r"[0-9]+(?:\.[0-9]+)?")
ROWS_SEEN = 1000


def check_spills(
    records: Iterator[tuple[int, list[str]]], shapes: set[tuple[int, bool]], layout: Layout
) -> None:
    """Raise InputError if the longest rows are so because a comma splits one of their numbers.

    ``shapes`` has each row's count of cells, with whether the last is filled.
    """
    longest = max(shapes, default=(0, False))
    width = len(layout.names)
    named = max((place for place, name in enumerate(layout.names, 1) if name), default=width)
    reach = longest[0] - (not longest[1])
    if len(shapes) < 2 and longest[0] <= named:
        return
    is_ragged = len({length for length, _ in shapes}) > 1
    overflows = (longest[1] and reach > named) or (is_ragged and longest[0] > width)
    lead, tail = (WHOLE, DECIMALS) if overflows else (LEAD, THOUSANDS)
    last = min(max(layout.places.columns), longest[0] - 2)
    long: list[tuple[int, list[str]]] = []
    short: list[list[str]] = []
    places: set[int] = set()
    for line, cells in records:
        if line < layout.first_line or not layout.head.conforms(cells):
            continue
        if (len(cells), bool(cells[-1])) != longest:
            short += [cells] * (len(short) < ROWS_SEEN)
        elif len(long) < ROWS_SEEN:
            splits = {
                p
                for p in range(last + 1)
                if lead.fullmatch(cells[p]) and tail.fullmatch(cells[p + 1])
            }
            if not splits:
                return
            places |= splits
            long.append((line, cells))
        elif len(short) == ROWS_SEEN or len(shapes) < 2:
            break
    for place in sorted(places, reverse=True):
        split = [
            (line, cells[place], cells[place + 1])
            for line, cells in long
            if lead.fullmatch(cells[place]) and tail.fullmatch(cells[place + 1])
        ]
        whole = [
            abs(float(cells[place]))
            for cells in short
            if len(cells) > place and DECIMALS.fullmatch(cells[place].lstrip("-"))
        ]
        # The start of a split number is far smaller than the numbers that were left whole.
        drops = bool(whole) and 5 * median(abs(float(s[1])) for s in split) < median(whole)
        if overflows or drops or any(rest.startswith("0") for *_, rest in split):
            line, start, rest = split[0]
            raise InputError(
                f"Line {line}: '{start},{rest}' may be one number that its comma splits into two "
                "cells. Save the file with such numbers in quotes, or add --separator comma if "
                "every comma ends a cell."
            )
