"""The output folder: one writer at a time, and nothing lost when its files are replaced."""

import glob
import itertools
import os
import shutil
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from nodegen._core.errors import InputError
from nodegen.publish.ledger import Ledger

#: The ledger inside a site, and inside each folder that is kept.
LEDGER = ".nodegen-files.json"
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
        if (out / EARLIER).is_file():
            raise InputError(f"{out / EARLIER} is in the way. Move it, or choose another --out.")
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


def write_whole(path: Path, text: str) -> None:
    """Write a file of nodegen's own, so that it is never seen half written."""
    partial = path.with_name(f"{path.name}.partial")
    # A typed file name may hold bytes that are no UTF-8.
    with partial.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)


@contextmanager
def _scratch(folder: Path) -> Iterator[Path]:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _unused_name(earlier: Path, stem: str, written: float, suffix: str = "") -> Path:
    """A free name in ``earlier`` that says when the thing to keep was written."""
    earlier.mkdir(exist_ok=True)
    dated = f"{stem}-{time.strftime('%Y-%m-%d-%H%M%S', time.localtime(written))}"
    names = (f"{dated}{f'-{n}' if n > 1 else ''}{suffix}" for n in itertools.count(1))
    return next(earlier / name for name in names if not os.path.lexists(earlier / name))


def _keep_file(path: Path, stage: Path) -> Path:
    earlier, content = path.parent / EARLIER, path.read_bytes()
    # A file's name holds 255 bytes, and the date must fit.
    stem = os.fsencode(path.stem)[:200].decode(errors="ignore")
    for kept in sorted(earlier.glob(f"{glob.escape(stem)}-*")):
        if kept.is_file() and kept.read_bytes() == content:
            return kept
    kept = _unused_name(earlier, stem, path.stat().st_mtime, path.suffix)
    return Path(shutil.move(shutil.copy2(path, stage / "old"), kept))


def write_keeping(path: Path, text: str) -> Path | None:
    """Write ``text`` to ``path``, whole or not at all. Returns where a different file was kept.

    Raises InputError if it cannot write. Commands that write to one folder take turns.
    """
    with (
        workspace(path.parent, "files", wait=True) as work,
        _writing(path),
        _scratch(work / "stage") as stage,
    ):
        write_whole(new := stage / "new", text)
        different = path.exists() and path.read_bytes() != new.read_bytes()
        kept = _keep_file(path, stage) if different else None
        new.replace(path)
    return kept


def _shelve(folder: Path, ledger: Ledger, earlier: Path, stem: str) -> Path:
    """Move ``folder``, with its ledger, to a new name in ``earlier``."""
    written = max((folder / name).stat().st_mtime for name in ledger.files)
    write_whole(folder / LEDGER, ledger.text())
    label = "-".join(filter(None, [stem, ledger.profile]))
    return Path(shutil.move(folder, _unused_name(earlier, label, written)))


def _holds(kept: Path, old: Ledger, edits: Mapping[str, str]) -> bool:
    """Whether the folder ``kept`` still has the results of ``old`` whole, with the same edits."""
    try:
        ledger = Ledger.read(kept / LEDGER)
    except InputError:
        return False
    return (
        ledger.results == old.results
        and set(ledger.present(kept)) >= old.files.keys()
        and ledger.edits(kept) == edits
    )


def _keep_files(folder: Path, old: Ledger, new: Ledger, work: Path, stem: str) -> Path | None:
    """Copy the files of ``old`` together, if ``new`` would lose a result or an edit of theirs."""
    old = replace(old, files={name: old.files[name] for name in old.present(folder)})
    edits = old.edits(folder)
    if not old.files or (not edits and old.results.items() <= new.results.items()):
        return None
    earlier = work.parents[1] / EARLIER
    for kept in sorted(earlier.glob(f"{glob.escape(stem)}-*")):
        if _holds(kept, old, edits):
            return kept
    with _scratch(work / "old") as copy:
        for name in old.files:
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(folder / name, copy / name)
        return _shelve(copy, old, earlier, stem)


def check_run(out: Path, names: Iterable[str], work: Path) -> Ledger:
    """The last run's ledger. Raises InputError unless a run may write ``names`` into ``out``."""
    old = Ledger.read(work / "files.json")
    old.refuse_overwriting(out, names)
    return old


def replace_run(
    out: Path, files: Mapping[str, str], work: Path, *, chapter: str, result: str, profile: str
) -> Path | None:
    """Put ``files``, which maps names to text, in place of the last run's.

    ``work`` is the chapter's ``workspace``. Returns where the last run's files were kept.
    """
    with _writing(out), _scratch(work / "new") as stage:
        for name, text in files.items():
            write_whole(stage / name, text)
        new = Ledger.of(stage, {chapter: result}, profile)
        try:
            with _writing(out):
                old = check_run(out, files, work)
                kept = _keep_files(out, old, new, work, chapter)
                # An interruption from here on leaves every file listed, for the next run to keep.
                write_whole(work / "files.json", Ledger(dict.fromkeys([*old.files, *files])).text())
                for name in files:
                    (stage / name).replace(out / name)
                for name in set(old.present(out)) - files.keys():
                    (out / name).unlink()
                write_whole(work / "files.json", new.text())
        except InputError as error:
            # The run may have taken hours.
            for name in files.keys() - new.present(stage):
                write_whole(stage / name, files[name])
            saved = _shelve(stage, new, out / EARLIER, chapter)
            raise InputError(f"{error} This run's files are in {saved}") from None
    return kept


def check_site(site: Path, names: Iterable[str]) -> Ledger:
    """The ledger of ``site``. Raises InputError unless the files ``names`` may go there."""
    if site.is_symlink() or site.is_file():
        raise InputError(f"{site} is not a plain folder. Move it, or choose another --out.")
    old = Ledger.read(site / LEDGER)
    old.refuse_overwriting(site, names)
    return old


def finish_swap(site: Path, work: Path) -> None:
    """Drop the previous site, or put it back if its successor never arrived."""
    previous = work / "previous"
    if previous.exists() and site.exists():
        shutil.rmtree(previous)
    elif previous.exists():
        previous.rename(site)


def swap_site(
    stage: Path, site: Path, work: Path, *, results: Mapping[str, str], profile: str
) -> Path | None:
    """Put the folder ``stage`` in place of ``site``, carrying over the files that are not ours.

    ``work`` is the build's ``workspace``. Returns where the old site was kept.
    """
    with _writing(site):
        new = Ledger.of(stage, results, profile)
        old = check_site(site, new.files)
        write_whole(stage / LEDGER, new.text())
        kept = _keep_files(site, old, new, work, "site")
        ours = {site / name for name in (*old.present(site), LEDGER)}
        try:
            if site.exists():
                shutil.copytree(
                    site,
                    stage,
                    symlinks=True,
                    ignore=lambda folder, names: [n for n in names if Path(folder, n) in ours],
                    dirs_exist_ok=True,
                )
                site.rename(work / "previous")
            stage.rename(site)
        finally:
            finish_swap(site, work)
    return kept
