"""Executed chapters, kept for as long as nothing that made them has changed."""

import hashlib
import json
import platform
from importlib.metadata import distributions
from pathlib import Path

import nbformat
from nbformat import NotebookNode

from nodegen.publish.book import PACKAGE, Book, Job
from nodegen.publish.output import write_whole


def installed_versions() -> dict[str, str]:
    """The version of Python, and of every installed package as an import would find it."""
    found = (package.metadata for package in reversed(list(distributions())))
    versions = {str(about["Name"]).lower(): about["Version"] for about in found}
    return versions | {"python": platform.python_version()}


def _sources(book: Book) -> str:
    """A digest of the package, and of the files in ``book/`` that are neither page nor style."""
    digest = hashlib.sha256()
    for folder in (PACKAGE, book.folder):
        for path in sorted(folder.rglob("*")):
            name = path.relative_to(folder)
            unread = name.suffix in (".ipynb", ".md", ".bib", ".css", ".pyc")
            if path.is_file() and not unread and not any(p[0] == "." for p in name.parts):
                digest.update(f"{name}\0".encode() + path.read_bytes())
    return digest.hexdigest()


class Cache:
    """One executed notebook for each chapter and profile."""

    def __init__(self, folder: Path, book: Book, device: str) -> None:
        folder.mkdir(exist_ok=True)
        self.folder, self.book, self.device = folder, book, device
        self.sources = _sources(book)
        self.versions = installed_versions()

    def _path(self, job: Job) -> Path:
        return self.folder / f"{job.chapter.name}.{job.profile}.json"

    def _key(self, job: Job) -> str:
        causes = [job.chapter.text, job.values, self.sources, self.versions, self.device]
        return hashlib.sha256(json.dumps(causes, sort_keys=True).encode()).hexdigest()

    def load(self, job: Job) -> NotebookNode | None:
        """What ``job`` gave last time, if it would give the same now."""
        if not self._path(job).is_file():
            return None
        entry = json.loads(self._path(job).read_text("utf-8"))
        return nbformat.from_dict(entry["notebook"]) if entry["key"] == self._key(job) else None

    def save(self, job: Job, notebook: NotebookNode) -> None:
        """Keep ``notebook``, unless the code was edited while it ran."""
        if _sources(self.book) == self.sources:
            write_whole(self._path(job), json.dumps({"key": self._key(job), "notebook": notebook}))
