"""Read the columns of a CSV file that a fit needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from nodegen.errors import InputError
from nodegen.tables.account import ColumnRead, Reading
from nodegen.tables.cells import read_cells
from nodegen.tables.numbers import is_numeric, plain_numbers, to_floats
from nodegen.tables.options import DATE_ORDER, DECIMAL, checked_columns
from nodegen.tables.times import Times, numeric_times, written_times

FEWEST_ROWS = 20


@dataclass(frozen=True)
class Table:
    """The usable rows of a file, in its order and its units."""

    #: The file's name.
    source: str
    #: The time column's name, or the input columns' names, as the file spells them.
    input_names: tuple[str, ...]
    value_names: tuple[str, ...]
    #: A column for each input, or the one column of ``times.offsets``.
    x: np.ndarray
    y: np.ndarray
    #: None for a map.
    times: Times | None
    #: The number of rows left out because a cell was empty.
    incomplete_rows: int
    group_name: str | None
    #: A code from 0 for each row's group, which does not depend on the rows' order.
    groups: np.ndarray | None
    #: Such codes for the unused columns whose values repeat, with -1 for an empty cell.
    other_columns: Mapping[str, np.ndarray]
    #: The levels of each text input. In ``x`` it is one column of 0 and 1 for each level.
    categories: Mapping[str, tuple[str, ...]]
    reading: Reading

    def encode(self, new: Any) -> np.ndarray:
        """Times or inputs, as the file has them, as rows like those of ``x``."""
        if isinstance(new, pd.DataFrame | Mapping):
            new = np.column_stack([new[name] for name in self.input_names])
        if self.times and isinstance(self.times.origin, np.datetime64):
            dates = pd.to_datetime(np.ravel(new)).to_numpy()
            return ((dates - self.times.origin) / np.timedelta64(1, "s"))[:, None]
        rows = np.asarray(new, dtype=float).reshape(-1, self.x.shape[1])
        return rows - self.times.origin if self.times else rows


def read_table(
    file: str | Path | pd.DataFrame,
    *,
    values: str | Sequence[str],
    time: str | None = None,
    inputs: str | Sequence[str] = (),
    group: str | None = None,
    missing: Any = (),
    decimal: str = "auto",
    date_order: str = "auto",
) -> Table:
    """Read a CSV file, as a spreadsheet or a program saves it.

    Args:
        file: The file's path.
        values: The columns to predict.
        time: The time column, for a curve.
        inputs: The input columns, for a map. Give these or ``time``.
        decimal: ``point`` or ``comma``, for a file in which 1.234 is ambiguous.
        date_order: ``dmy``, ``mdy`` or ``ymd``, for a file in which 01/02/03 is ambiguous.

    Raises:
        InputError: The file cannot be read, is ambiguous, or lacks a column or enough rows.
    """
    given, wanted = checked_columns(time, inputs, values)
    decimal = DECIMAL.checked("decimal", decimal)
    date_order = DATE_ORDER.checked("date_order", date_order)
    with TemporaryDirectory() as folder:
        if isinstance(file, pd.DataFrame):
            file.to_csv(path := Path(folder, "DataFrame"), index=bool(file.index.name))
        else:
            path = Path(file).expanduser()
        cells = read_cells(path, given + wanted + [group] * bool(group))  # type: ignore[list-item]
        frame = pd.read_csv(
            path, sep=cells.delimiter, dtype=str, on_bad_lines="skip", encoding_errors="replace"
        )
    grouped = cells.columns.pop() if group else None
    others = {
        name: pd.factorize(column, sort=True)[0]
        for name, column in frame.items()
        if name not in [*given, *wanted, group]
        and len(column) == len(cells.columns[0].cells)
        and column.duplicated().any()
    }
    first = cells.columns[0]
    if len(first.cells) < FEWEST_ROWS:
        others = f", and {cells.incomplete:,} with empty cells, most often in {cells.emptiest!r}"
        raise InputError(
            f"Too few rows: the file has {len(first.cells)} usable{others * bool(cells.emptiest)}. "
            f"A fit and its test need at least {FEWEST_ROWS}."
        )
    dated = bool(time) and not is_numeric(first)
    numeric = cells.columns[dated:]
    plain = plain_numbers(numeric, cells.delimiter, decimal)
    arrays = list(map(to_floats, numeric, plain))
    times, x = None, arrays[: len(given)]
    if time:
        times = written_times(first, date_order) if dated else numeric_times(first, plain[0])
        x = [times.offsets]
    names = tuple(column.name for column in cells.columns)
    return Table(
        source=path.name,
        input_names=names[: len(given)],
        value_names=names[len(given) :],
        x=np.column_stack(x),
        y=np.column_stack(arrays[-len(wanted) :]),
        times=times,
        incomplete_rows=cells.incomplete,
        group_name=grouped.name if grouped else None,
        groups=np.unique(grouped.cells, return_inverse=True)[1] if grouped else None,
        other_columns=others,
        categories={},
        reading=Reading(
            len(first.cells) + cells.incomplete + 1,
            {"used": len(first.cells), "header": 1, "empty cell": cells.incomplete},
            tuple(
                ColumnRead(
                    c.name, "input", i + 1, c.cells[0], c.cells[-1], min(c.cells), max(c.cells)
                )
                for i, c in enumerate(cells.columns)
            ),
            (),
        ),
    )
