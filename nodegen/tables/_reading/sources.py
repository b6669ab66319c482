"""A file, a gzipped file, a workbook or standard input, as lines of text."""

import gzip
import io
import os
import sys
import zlib
from dataclasses import dataclass
from pathlib import Path

from charset_normalizer import from_bytes

from nodegen._core.errors import InputError
from nodegen.tables._reading import workbooks
from nodegen.tables.options import HEAD_LINES, MOST_BYTES, MOST_ROWS

STANDARD_INPUT = "-"
SAVE_AS = "Save it as CSV UTF-8"


@dataclass(frozen=True)
class Source:
    """A table as text. A sheet of a workbook is written as CSV, with a line for each row."""

    name: str
    #: In UTF-8, with every line ended by one line feed.
    content: bytes
    sheet: str | None = None
    is_windows_1252: bool = False

    def open(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(io.BytesIO(self.content), encoding="utf-8", newline="\n")


def _bytes(file: str, name: str) -> bytes:
    try:
        if file == STANDARD_INPUT:
            if not sys.stdin or sys.stdin.isatty():
                raise InputError("Nothing is piped in. Pipe a table, or name a file.")
            content = sys.stdin.buffer.read(MOST_BYTES + 1)
        else:
            with Path(os.path.expanduser(file)).open("rb") as opened:
                content = opened.read(MOST_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {file!r}: {error.strerror}.") from None
    if content.startswith(b"\x1f\x8b") and len(content) <= MOST_BYTES:
        try:
            content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(MOST_BYTES + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"Cannot unpack {name!r}: {error}. Get the file again.") from None
    if len(content) > MOST_BYTES:
        raise InputError(f"The table is over {MOST_BYTES // 10**6} MB. Keep fewer rows or columns.")
    return content


def read_source(file: str, sheet: str | None, names: list[str]) -> Source:
    """The text of a file. Of several sheets, it takes ``sheet`` or the one that has ``names``."""
    name = "standard input" if file == STANDARD_INPUT else Path(file).name
    content = _bytes(file, name)
    if content.startswith(b"PK\x03\x04"):
        sheet, text = workbooks.read_sheet(content, name, sheet, names)
        return Source(name, text.encode(), sheet)
    if sheet is not None:
        raise InputError(f"{name!r} is not an .xlsx workbook, so it has no sheets. Drop --sheet.")
    match = from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=10).best()
    if match is None or "\0" in str(match):
        raise InputError(
            f"{name!r} is not text in UTF-8, UTF-16 or Windows-1252. {SAVE_AS}, or as .xlsx."
        )
    if not str(match).strip():
        raise InputError(f"{name!r} is empty. Save the table as CSV.")
    is_windows_1252 = match.encoding == "cp1252" and not content.isascii()
    content = str(match).encode()
    if b"\r" in content:
        content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if content.count(b"\n") > MOST_ROWS + HEAD_LINES:
        raise InputError(f"The file has over {MOST_ROWS:,} rows. Keep a random subset.")
    return Source(name, content + b"\n" * (content[-1:] != b"\n"), None, is_windows_1252)
