"""The typed cells of a DataFrame or a workbook, as text that has only one reading."""

from datetime import date, time, timedelta
from typing import Any

import numpy as np
import pandas as pd


def cell_text(cell: Any) -> str:
    if isinstance(cell, float):
        text = repr(float(cell))
        # With exactly three decimals, a point could be taken to group thousands.
        return "" if text == "nan" else text + "0" * (text[-4:-3] == "." and "e" not in text)
    if cell is None or cell is pd.NA or cell is pd.NaT:
        return ""
    if isinstance(cell, date | time):
        return cell.isoformat()
    if isinstance(cell, timedelta):
        return cell_text(cell.total_seconds())
    if isinstance(cell, pd.Period):
        return cell_text(cell.start_time)
    return str(cell)


def column_texts(column: pd.Series) -> list[str]:
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        column = column.dt.tz_convert(None)
    if column.dtype.kind == "M":
        dates = np.datetime_as_string(column.to_numpy(), unit="auto")
        return [cell.replace("NaT", "") for cell in dates.tolist()]
    return [cell_text(cell).strip() for cell in column.tolist()]


def named_columns(frame: pd.DataFrame) -> tuple[list[str], list[pd.Series]]:
    """A frame's names and columns, followed by those of its index if it is named or holds times."""
    names = [
        " ".join(map(str, label if isinstance(label, tuple) else [label])).strip()
        for label in frame.columns
    ]
    columns = [column for _, column in frame.items()]
    for level, label in enumerate(frame.index.names):
        index = frame.index.get_level_values(level)
        is_timed = isinstance(index, pd.DatetimeIndex | pd.PeriodIndex | pd.TimedeltaIndex)
        name = "index" if label is None else str(label)
        if (label is not None or is_timed) and name not in names:
            names.append(name)
            columns.append(pd.Series(index))
    return names, columns
