"""Collect the wanted columns of a file or a DataFrame, and a digest of the other columns."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain
from operator import itemgetter
from pathlib import Path

import numpy as np
import pandas as pd

from nodegen.errors import InputError
from nodegen.tables import totals
from nodegen.tables.account import Ledger, counted
from nodegen.tables.cells import Column, empty_among, key
from nodegen.tables.frames import column_texts, named_columns
from nodegen.tables.layout import find_layout, refuse_times_across
from nodegen.tables.names import Places, find_places, shown_names, with_times_apart, words
from nodegen.tables.options import MOST_ROWS, Answers, Wanted
from nodegen.tables.records import numbered
from nodegen.tables.rows import Sorter
from nodegen.tables.sources import read_source
from nodegen.tables.spills import check_spills

#: Unused columns are all searched for subjects if they have this many cells at most.
FEW_CELLS = 2_000_000
#: Past that, only those without fractions are, from the left, up to this many cells and columns.
MOST_CELLS, MOST_COLUMNS = 10_000_000, 200
FRACTION = re.compile(r"[-+]?[0-9]*[.,][0-9]*[1-9][0-9]*(?:[eE][-+]?[0-9]+)?")
FRAME_ROWS_AT_ONCE = 50_000


@dataclass
class Gathered:
    """The rows of a table that are still in use."""

    source: str
    delimiter: str
    #: The names as the header has them.
    names: list[str]
    places: Places
    ledger: Ledger
    lines: np.ndarray
    columns: dict[int, Column]
    #: For some unused columns, by name, a hash of each cell. It is 0 for an empty one.
    hashes: dict[str, np.ndarray]
    #: The cells that say "total" or the like, by line, each with its place.
    labels: dict[int, tuple[int, str]]
    #: The wanted columns that have been read as numbers, by place.
    numbers: dict[int, np.ndarray]

    def leave_out(self, rows: np.ndarray, fate: str) -> None:
        if rows.any():
            self.ledger.add(fate, self.lines[rows])
            self.lines = self.lines[~rows]
            self.columns = {place: column.kept(~rows) for place, column in self.columns.items()}
            self.hashes = {name: hashes[~rows] for name, hashes in self.hashes.items()}
            self.numbers = {place: numbers[~rows] for place, numbers in self.numbers.items()}

    def repeating_columns(self) -> dict[str, np.ndarray]:
        """Codes from 0 for the unused columns whose values repeat, with -1 for an empty cell."""
        found = {}
        for name, hashes in self.hashes.items():
            ordered = np.sort(hashes[hashes != 0])
            is_new = ordered[1:] != ordered[:-1]
            if not is_new.all():
                distinct = np.append(ordered[:1], ordered[1:][is_new])
                found[name] = pd.Index(distinct).get_indexer(hashes).astype(np.int32)
        return found


def _hashed(cells: Sequence[str]) -> np.ndarray:
    hashes = pd.util.hash_array(np.fromiter(cells, object, len(cells)), categorize=False)
    if empty := empty_among(cells):
        hashes[np.fromiter(map(empty.__contains__, cells), bool)] = 0
    return hashes


class _Collector:
    def __init__(
        self, names: list[str], places: Places, sample: list[list[str]], ledger: Ledger
    ) -> None:
        self.names, self.places, self.ledger = names, places, ledger
        unused = sorted(set(range(len(names))) - set(places.columns))
        others = unused
        if len(unused) * ledger.total_lines > FEW_CELLS or len(unused) > MOST_COLUMNS:
            others = [
                place
                for place in unused
                if not any(FRACTION.fullmatch(row[place]) for row in sample if place < len(row))
            ][: min(MOST_COLUMNS, MOST_CELLS // ledger.total_lines)]
            if unsearched := len(unused) - len(others):
                ledger.notes.append(
                    f"The table is large, so {counted(unsearched, 'unused column')} went "
                    "unsearched for repeated subjects."
                )
        self.cells: dict[int, list[tuple[str, ...]]] = {place: [] for place in places.columns}
        self.hashes = {place: [np.empty(0, np.uint64)] for place in others}
        self.lines = [np.empty(0, np.int32)]
        self.labels: dict[int, tuple[int, str]] = {}

    def add(self, lines: Sequence[int], cells_at: Callable[[int], Sequence[str]]) -> None:
        self.lines.append(np.fromiter(lines, np.int32))
        for place in (*self.hashes, *self.cells):
            cells = tuple(cells_at(place))
            if place in self.cells:
                self.cells[place].append(cells)
            else:
                self.hashes[place].append(_hashed(cells))
            if place not in self.places.values:
                self.labels |= {lines[row]: (place, cells[row]) for row in totals.labelled(cells)}

    def gathered(self, source: str, delimiter: str) -> Gathered:
        shown, lines, unit = shown_names(self.names), np.concatenate(self.lines), self.ledger.unit
        columns = {
            place: Column(shown[place], place, list(chain.from_iterable(parts)), lines, unit)
            for place, parts in self.cells.items()
        }
        hashes = {shown[place]: np.concatenate(parts) for place, parts in self.hashes.items()}
        return Gathered(
            source=source,
            delimiter=delimiter,
            names=self.names,
            places=self.places,
            ledger=self.ledger,
            lines=lines,
            columns=columns,
            hashes=hashes,
            labels=self.labels,
            numbers={},
        )


def _cells_of(rows: list[list[str]]) -> Callable[[int], Sequence[str]]:
    return lambda place: tuple(map(str.strip, map(itemgetter(place), rows)))


def from_file(file: str | Path, wanted: Wanted, answers: Answers) -> Gathered:
    source = read_source(file, answers.sheet, words(wanted))
    layout = find_layout(source, wanted, answers)
    delimiter = layout.head.delimiter
    ledger = Ledger(source.content.count(b"\n"), "row" if source.sheet else "line")
    if source.sheet:
        ledger.notes.append(f"The table is the sheet {source.sheet!r}.")
    if source.is_windows_1252:
        ledger.notes.append("The file is not in UTF-8, and was read as Windows-1252.")
    if not layout.header:
        ledger.notes.append("No header names the columns, so they are called by their positions.")
    sorter = Sorter(layout, answers, ledger)
    collector = _Collector(layout.names, layout.places, layout.head.body, ledger)
    for lines, rows in sorter.read(source):
        collector.add(lines, _cells_of(rows))
    if delimiter == "," and answers.separator == "auto" and not source.sheet:
        check_spills(numbered(source.open(), delimiter, answers.quotes), sorter.shapes, layout)
    sorter.finish()
    return collector.gathered(source.name, delimiter)


def _cells_among(columns: list[pd.Series], rows: np.ndarray) -> Callable[[int], Sequence[str]]:
    return lambda place: column_texts(columns[place].iloc[rows])


def from_frame(frame: pd.DataFrame, wanted: Wanted, answers: Answers) -> Gathered:
    if len(frame) > MOST_ROWS:
        raise InputError(f"The DataFrame has over {MOST_ROWS:,} rows. Keep a random subset.")
    names, columns = named_columns(frame)
    wanted = with_times_apart(wanted, set(map(key, names)))
    sample = list(map(list, zip(*(column_texts(c.iloc[:20]) for c in columns), strict=True)))
    refuse_times_across(names, wanted, sample)
    ledger = Ledger(len(frame), "row")
    collector = _Collector(names, find_places(wanted, names), sample, ledger)
    skipped = np.zeros(len(frame), bool)
    for span in answers.skip_lines:
        skipped[span.start - 1 : span.stop - 1] = True
    ledger.add("skipped", np.flatnonzero(skipped) + 1)
    for rows in np.array_split(np.flatnonzero(~skipped), len(frame) // FRAME_ROWS_AT_ONCE + 1):
        collector.add((rows + 1).tolist(), _cells_among(columns, rows))
    return collector.gathered("DataFrame", ",")
