import os
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_wheel_runs_and_builds_away_from_the_checkout(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT],
        check=True,
        capture_output=True,
    )
    installed = tmp_path / "installed"
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(installed)
    book = installed / "nodegen/_book"

    def nodegen(*arguments):
        environment = os.environ | {"PYTHONPATH": str(installed)}
        command = [sys.executable, "-m", "nodegen", *arguments]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    assert (book / "_toc.yml").read_text() == (ROOT / "_toc.yml").read_text()
    listed = nodegen("list")
    assert all(f"{path.stem}: " in listed for path in ROOT.glob("book/*.ipynb"))

    # The other tests run the real chapters. Here one page is enough, and it says who ran it.
    (book / "_toc.yml").write_text("format: jb-book\nroot: book/index\n")
    (book / "book/index.ipynb").write_text(
        """{"nbformat": 4, "nbformat_minor": 4, "metadata": {}, "cells": [
        {"cell_type": "markdown", "metadata": {}, "source": "# Title"},
        {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": null,
         "source": "import nodegen; print(nodegen.__file__)"}]}"""
    )
    nodegen("run", "index")
    nodegen("build")
    for page in ("index.html", "html/index.html"):
        assert str(installed) in (tmp_path / "_build" / page).read_text()
