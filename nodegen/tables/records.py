"""Split lines into cells, so that a stray quote never swallows the lines after it unseen."""

import csv
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, TextIO

from nodegen.errors import InputError

#: Much larger blocks keep the garbage collector busy.
BLOCK_LINES, BLOCK_CHARACTERS = 500, 60_000


@dataclass(frozen=True)
class Block:
    """Consecutive records of a file."""

    #: The line on which each record starts.
    starts: range | list[int]
    records: list[list[str]]
    #: The lines of each record that has several, by its first line.
    spanning: dict[int, list[str]] = field(default_factory=dict)
    #: The lines with a quote that was taken as plain text.
    stray_quotes: list[int] = field(default_factory=list)


def _reader(lines: Iterable[str], delimiter: str, **dialect: Any) -> Any:
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, **dialect)


def unquoted(line: str, delimiter: str) -> list[str]:
    """A line's cells, if quotes protect nothing."""
    cells = line.split() if delimiter == " " else line.split(delimiter)
    return [cell.strip().strip('"') for cell in cells]


def _alone(line: str, number: int, delimiter: str, block: Block) -> list[str]:
    try:
        record = next(_reader([line], delimiter))
    except csv.Error as error:
        raise InputError(f"Line {number} is not CSV: {error}. Shorten or remove it.") from None
    if record and record[-1].endswith("\n"):
        block.stray_quotes.append(number)
        return unquoted(line, delimiter)
    return record


def _onwards(lines: list[str], start: int, file: TextIO) -> Iterator[str]:
    """The lines from ``start``. Those that it takes from the file are added to ``lines``."""
    yield from map(lines.__getitem__, range(start, len(lines)))
    while line := file.readline():
        lines.append(line)
        yield line


def _one_by_one(lines: list[str], first: int, file: TextIO, delimiter: str, span: bool) -> Block:
    starts: list[int] = []
    block, at, reader, taken = Block(starts, []), 0, None, 0
    while at < len(lines):
        if reader is None or not span:
            onwards = _onwards(lines, at, file) if span else [lines[at]]
            reader, taken = _reader(onwards, delimiter, strict=True), 0
        try:
            record, length = next(reader), reader.line_num - taken
        except csv.Error:
            record, length, reader = _alone(lines[at], first + at, delimiter, block), 1, None
        if length > 1:
            block.spanning[first + at] = lines[at : at + length]
        starts.append(first + at)
        block.records.append(record)
        at, taken = at + length, taken + length
    return block


def blocks(file: TextIO, delimiter: str, quotes: str) -> Iterator[Block]:
    """Every record of a file. A quoted cell may span lines, unless ``quotes`` is stray."""
    first, characters = 1, BLOCK_LINES
    while lines := file.readlines(characters):
        characters = min(BLOCK_CHARACTERS, characters * BLOCK_LINES // len(lines))
        try:
            records = list(_reader(lines, delimiter, strict=True))
        except csv.Error:
            records = []
        if len(records) == len(lines):
            yield Block(range(first, first + len(lines)), records)
        else:
            yield _one_by_one(lines, first, file, delimiter, quotes != "stray")
        first += len(lines)


def numbered(file: TextIO, delimiter: str, quotes: str) -> Iterator[tuple[int, list[str]]]:
    """Each record that is not blank, with the line on which it starts."""
    for block in blocks(file, delimiter, quotes):
        for line, record in zip(block.starts, block.records, strict=True):
            if any(map(str.strip, record)):
                yield line, record
