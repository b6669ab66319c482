"""Split lines into cells, so that a stray quote never swallows the lines after it unseen."""

import csv
from collections.abc import Iterable, Iterator
from typing import TextIO

from nodegen._core.errors import InputError

#: A record's first line, its cells, the lines' text if it has several, and whether a quote in it
#: was taken as plain text.
RawRecord = tuple[int, list[str], list[str] | None, bool]


def _reader(lines: Iterable[str], delimiter: str, strict: bool) -> Iterator[list[str]]:
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def unquoted(line: str, delimiter: str) -> list[str]:
    """A line's cells, if quotes protect nothing."""
    cells = line.split() if delimiter == " " else line.split(delimiter)
    return [cell.strip().strip('"') for cell in cells]


def _alone(line: int, text: str, delimiter: str) -> RawRecord:
    try:
        cells = next(_reader([text], delimiter, strict=False))
    except csv.Error as error:
        raise InputError(f"Line {line} is not CSV: {error}. Shorten or remove it.") from None
    is_open = bool(cells) and cells[-1].endswith("\n")
    return line, unquoted(text, delimiter) if is_open else cells, None, is_open


def split_records(file: TextIO, delimiter: str, quotes: str) -> Iterator[RawRecord]:
    """Every record of a file. A quoted cell may span lines, unless ``quotes`` is stray."""
    line = 1
    taken: list[str] = []
    put_back: list[str] = []

    def lines() -> Iterator[str]:
        while not (taken and quotes == "stray"):
            if not (text := put_back.pop() if put_back else file.readline()):
                return
            taken.append(text)
            yield text

    while True:
        try:
            for cells in _reader(lines(), delimiter, strict=True):
                yield line, cells, taken.copy() if len(taken) > 1 else None, False
                line += len(taken)
                taken.clear()
            return
        except csv.Error:
            # The quote does not close as CSV requires, so the later lines are read afresh.
            yield _alone(line, taken[0], delimiter)
            put_back += taken[:0:-1]
            line += 1
            taken.clear()


def filled_records(file: TextIO, delimiter: str, quotes: str) -> Iterator[tuple[int, list[str]]]:
    """Each record that is not blank, with the line on which it starts."""
    for line, cells, *_ in split_records(file, delimiter, quotes):
        if any(map(str.strip, cells)):
            yield line, cells
