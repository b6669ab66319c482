"""The writer of a single page, which ``nodegen certify`` uses."""

import resource
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from nodegen._core.errors import InputError
from nodegen.publish.output import write_keeping


def texts(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != "lock")
    return sorted(path.read_text("utf-8") for path in files)


@pytest.mark.parametrize("stem", ["co2 [ppm]", "é" * 120])
def test_each_different_page_is_kept_once(tmp_path, stem):
    page = tmp_path / "new folder" / f"{stem}.html"
    assert write_keeping(page, "first") is None
    assert write_keeping(page, "first") is None
    kept = write_keeping(page, "second")
    assert (kept.read_text(), kept.suffix, kept.name[:9]) == ("first", ".html", stem[:9])
    write_keeping(page, "first")
    assert write_keeping(page, "second") == kept
    assert page.read_text() == "second"
    assert texts(tmp_path) == ["first", "second", "second"]


def test_writers_at_once_lose_nothing(tmp_path):
    pages = [f"page {number:02}" for number in range(24)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda text: write_keeping(tmp_path / "page.html", text), pages))
    assert texts(tmp_path) == pages


@pytest.mark.parametrize(("old", "new"), [(10, 5000), (5000, 10)])
def test_a_full_disk_leaves_the_old_page_and_no_stump(tmp_path, old, new):
    page = tmp_path / "page.html"
    page.write_text("o" * old)
    program = (
        "import sys, pathlib; from nodegen.publish.output import write_keeping\n"
        "assert 'torch' not in sys.modules\n"
        f"write_keeping(pathlib.Path(sys.argv[1]), 'n' * {new})"
    )
    done = subprocess.run(
        [sys.executable, "-B", "-c", program, page],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
        capture_output=True,
        text=True,
    )
    assert "InputError: Cannot write to" in done.stderr
    assert texts(tmp_path) == [page.read_text()] == ["o" * old]


@pytest.mark.parametrize("page", ["folder", "file/page.html"])
def test_a_place_that_cannot_hold_the_page_is_bad_input(tmp_path, page):
    (tmp_path / "folder").mkdir()
    (tmp_path / "file").write_text("mine")
    with pytest.raises(InputError, match="Cannot write to"):
        write_keeping(tmp_path / page, "page")
    assert texts(tmp_path) == ["mine"]
