"""The output folder: one writer at a time, and no harm to files that nodegen did not write."""

import glob
import itertools
import json
import os
import shutil
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from nodegen.errors import InputError

SITE_LEDGER = ".nodegen-files.json"
#: The folder, inside the output folder, for whatever a command has replaced.
EARLIER = "earlier"


@contextmanager
def _writing(where: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot write to {where}: {error.strerror or error}. Choose another --out."
        ) from None


@contextmanager
def workspace(out: Path, name: str, *, wait: bool = False) -> Iterator[Path]:
    """nodegen's own folder inside ``out`` for the job called ``name``, locked for this process."""
    folder = out / ".nodegen" / name
    lock = FileLock(folder / "lock")
    with _writing(out):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(blocking=wait)
        except Timeout:
            raise InputError(
                f"Another nodegen is writing to {out}. Wait for it, or choose another --out."
            ) from None
    try:
        yield folder
    finally:
        lock.release()


@contextmanager
def _staged(partial: Path, content: bytes) -> Iterator[Path]:
    """``partial``, with all of ``content`` on the disk. Unless it is moved, it is removed."""
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        yield partial
    finally:
        partial.unlink(missing_ok=True)


def write_whole(path: Path, text: str) -> None:
    """Write a file of nodegen's own, so that it is never seen half written."""
    with _staged(path.with_name(f"{path.name}.partial"), text.encode()) as partial:
        partial.replace(path)


def _unused_name(earlier: Path, stem: str, written: float, suffix: str = "") -> Path:
    """A free name in ``earlier`` that says when the thing to keep was written."""
    earlier.mkdir(exist_ok=True)
    dated = f"{stem}-{time.strftime('%Y-%m-%d-%H%M%S', time.localtime(written))}"
    names = (f"{dated}{f'-{n}' if n > 1 else ''}{suffix}" for n in itertools.count(1))
    return next(earlier / name for name in names if not os.path.lexists(earlier / name))


def _keep_file(path: Path, work: Path) -> Path:
    earlier, content = path.parent / EARLIER, path.read_bytes()
    # A file's name holds 255 bytes, and the date must fit.
    stem = os.fsencode(path.stem)[:200].decode(errors="ignore")
    for kept in sorted(earlier.glob(f"{glob.escape(stem)}-*")):
        if kept.is_file() and kept.read_bytes() == content:
            return kept
    with _staged(work / "old", content) as copy:
        return copy.replace(_unused_name(earlier, stem, path.stat().st_mtime, path.suffix))


def write_keeping(path: Path, text: str) -> Path | None:
    """Write ``text`` to ``path``, whole or not at all. Returns where a different file was kept.

    Raises InputError if it cannot write. Commands that write to one folder take turns.
    """
    content = text.encode(errors="backslashreplace")
    with workspace(path.parent, "files", wait=True) as work, _writing(path):
        if path.exists() and path.read_bytes() == content:
            return None
        with _staged(work / "new", content) as new:
            kept = _keep_file(path, work) if path.exists() else None
            new.replace(path)
        return kept


def _listed(ledger: Path) -> set[str]:
    return set(json.loads(ledger.read_text("utf-8"))) if ledger.is_file() else set()


def refuse_overwriting(folder: Path, names: Iterable[str], ledger: Path) -> None:
    """Raise InputError if one of ``names`` exists in ``folder`` and is not in ``ledger``."""
    for name in sorted(set(names) - _listed(ledger)):
        if os.path.lexists(folder / name):
            raise InputError(
                f"{folder / name} is in the way, and nodegen did not write it. "
                "Move it, or choose another --out."
            )


def replace_files(folder: Path, files: Mapping[str, str], ledger: Path) -> None:
    """Put ``files``, which maps names to text, in place of those that ``ledger`` lists."""
    refuse_overwriting(folder, files, ledger)
    old = _listed(ledger)
    for name, text in files.items():
        (ledger.parent / name).write_text(text, "utf-8", newline="")
    # An interruption from here on leaves no file of ours unlisted, and no mix of two runs.
    write_whole(ledger, json.dumps(sorted(old | set(files))))
    for name in old:
        (folder / name).unlink(missing_ok=True)
    for name in files:
        (ledger.parent / name).replace(folder / name)
    write_whole(ledger, json.dumps(sorted(files)))


def check_site(site: Path, names: Iterable[str]) -> None:
    """Raise InputError unless a site with the files ``names`` may take the place of ``site``."""
    if site.is_symlink() or site.is_file():
        raise InputError(f"{site} is not a plain folder. Move it, or choose another --out.")
    refuse_overwriting(site, names, site / SITE_LEDGER)


def finish_swap(site: Path, previous: Path) -> None:
    """Drop the ``previous`` site, or put it back if its successor never arrived."""
    if previous.exists() and site.exists():
        shutil.rmtree(previous)
    elif previous.exists():
        previous.rename(site)


def swap_site(new: Path, site: Path, previous: Path) -> None:
    """Put the folder ``new`` in place of ``site``, carrying over the files that are not ours."""
    names = [path.relative_to(new).as_posix() for path in new.rglob("*") if path.is_file()]
    check_site(site, names)
    (new / SITE_LEDGER).write_text(json.dumps(sorted([*names, SITE_LEDGER])), "utf-8")
    ours = {site / name for name in _listed(site / SITE_LEDGER)}
    try:
        if site.exists():
            shutil.copytree(
                site,
                new,
                symlinks=True,
                ignore=lambda folder, entries: [e for e in entries if Path(folder, e) in ours],
                dirs_exist_ok=True,
            )
            site.rename(previous)
        new.rename(site)
    finally:
        finish_swap(site, previous)
