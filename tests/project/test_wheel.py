"""The wheel, away from the checkout: its commands, its claims page and its types."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import nbformat
import pytest

ROOT = Path(__file__).parents[2]
CHAPTER = """
import nodegen
print(nodegen.__file__)
nodegen.display.claim("lemma-5.1", "So.", verdict="holds", passed=True, evidence="Seen.")
"""
SCRIPT = """
import nodegen
reveal_type(nodegen.certify_curve)
reveal_type(nodegen.tables.read_table)
reveal_type(nodegen.experiments.width)
"""


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """A folder with the wheel's files."""
    folder = tmp_path_factory.mktemp("wheel")
    command = [sys.executable, "-m", "build", "--wheel", "--outdir", folder, ROOT]
    subprocess.run(command, check=True, capture_output=True)
    zipfile.ZipFile(next(folder.glob("*.whl"))).extractall(folder / "files")
    return folder / "files"


def test_a_type_checker_sees_the_signatures_behind_the_lazy_names(wheel, tmp_path):
    stubs = [path.relative_to(ROOT) for path in ROOT.glob("nodegen/**/*.pyi")]
    assert all((wheel / name).is_file() for name in [*stubs, "nodegen/py.typed"])
    # Without site-packages, mypy can find no other nodegen, and need not read torch.
    command = [sys.executable, "-m", "mypy", "--no-site-packages", "--follow-imports=silent"]
    shown = subprocess.check_output(
        [*command, "-c", SCRIPT], cwd=tmp_path, env=os.environ | {"MYPYPATH": str(wheel)}, text=True
    )
    curve, table, width = re.findall(r'Revealed type is "def (.*)"', shown)
    assert "loss_cap: " in curve and curve.endswith("Certificate")
    assert table.endswith(".Table")
    assert "trials: int" in width


def test_the_wheel_runs_and_builds_away_from_the_checkout(wheel, tmp_path):
    installed = shutil.copytree(wheel, tmp_path / "installed")
    book = installed / "nodegen/_book"

    def nodegen(*arguments):
        environment = os.environ | {"PYTHONPATH": str(installed)}
        command = [sys.executable, "-m", "nodegen", *arguments]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    assert (book / "_toc.yml").read_text() == (ROOT / "_toc.yml").read_text()
    listed = nodegen("list")
    assert all(f"{path.stem}: " in listed for path in ROOT.glob("book/*.ipynb"))

    # The other tests run the real chapters. Here one page is enough, and it says who ran it.
    toc = "format: jb-book\nroot: book/index\nchapters: [file: book/claims]"
    (book / "_toc.yml").write_text(toc)
    cells = [nbformat.v4.new_markdown_cell("# Title"), nbformat.v4.new_code_cell(CHAPTER)]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), book / "book/index.ipynb")
    nodegen("run", "index")
    nodegen("build")
    for page in ("index.html", "html/index.html"):
        assert str(installed) in (tmp_path / "_build" / page).read_text()
    claims = (tmp_path / "_build/html/claims.html").read_text("utf-8")
    assert "bounds.solution_bound" in claims and "tests/bounds/test_" in claims
