"""One sheet of an .xlsx workbook, written as CSV."""

import csv
import io
import warnings
import zipfile
from itertools import islice
from typing import Any

from nodegen._core.errors import InputError, unknown_name
from nodegen.tables._reading.account import listed
from nodegen.tables._reading.cells import key
from nodegen.tables._reading.frames import cell_text
from nodegen.tables.options import HEAD_LINES, MOST_BYTES, MOST_ROWS, typed

#: A sheet's rows times its widest row. One stray cell far to the right can make this large.
MOST_CELLS = 50_000_000


def _chosen(sheets: dict[str, Any], sheet: str | None, names: list[str]) -> str:
    if sheet is not None:
        for title in sorted(sheets, key=lambda title: title != sheet):
            if key(title) == key(sheet):
                return title
        raise unknown_name("sheet", sheet, sheets)
    heads = {
        title: {key(cell_text(cell)) for row in islice(rows.values, HEAD_LINES) for cell in row}
        for title, rows in sheets.items()
    }
    filled = [title for title, head in heads.items() if head - {""}]
    if not filled:
        raise InputError("The workbook is empty. Save it with the table in one of its sheets.")
    # A time may be several names between commas.
    fitting = [
        title
        for title in filled
        if all(key(n) in heads[title] or set(map(key, n.split(","))) <= heads[title] for n in names)
    ]
    if len(titles := fitting or filled) > 1:
        raise InputError(
            f"The table could be in the sheets {listed(list(map(repr, titles)), 20)}. "
            f"Choose one, as in {typed('--sheet', titles[0])}."
        )
    return titles[0]


def _as_csv(sheet: Any) -> str:
    rows, width = [], 1
    for row in sheet.values:
        cells = [" ".join(cell_text(cell).splitlines()) for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        rows.append(cells)
        width = max(width, len(cells))
        if len(rows) > MOST_ROWS or len(rows) * width > MOST_CELLS:
            raise InputError(f"The sheet spans over {MOST_CELLS:,} cells. Keep only the table.")
    if sum(len(cell) + 1 for cells in rows for cell in cells) > MOST_BYTES:
        raise InputError(f"The sheet holds over {MOST_BYTES // 10**6} MB. Keep fewer columns.")
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(row + [""] * (width - len(row)) for row in rows)
    return text.getvalue()


def read_sheet(content: bytes, name: str, sheet: str | None, names: list[str]) -> tuple[str, str]:
    """The title and the text of ``sheet``, or of the one sheet whose first rows hold ``names``."""
    import openpyxl

    try:
        parts = zipfile.ZipFile(io.BytesIO(content)).infolist()
        if sum(part.file_size for part in parts) > MOST_BYTES:
            raise InputError(
                f"Unpacked, {name!r} is over {MOST_BYTES // 10**6} MB. Save it as CSV."
            )
        # Its warnings are about styles and extensions, which hold no data.
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            sheets = {each.title: each for each in book.worksheets}
            for each in sheets.values():
                # Some programs state a sheet's size wrongly, which would cut off rows.
                each.reset_dimensions()
            title = _chosen(sheets, sheet, names)
            return title, _as_csv(sheets[title])
    except InputError:
        raise
    except Exception:
        # A damaged workbook raises errors of many kinds, from zipfile, XML and openpyxl.
        raise InputError(
            f"{name!r} is not text, and not a sound .xlsx workbook. Unpack it if it is an "
            "archive, or save the table as CSV UTF-8."
        ) from None
