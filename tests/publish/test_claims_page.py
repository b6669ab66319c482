"""Reading the tests' markers, and the rows that they make."""

from types import SimpleNamespace

import pytest

from nodegen import BuildError
from nodegen.publish.claims_page import Marker, claims_tables, read_markers

SOURCE = """import pytest

@pytest.mark.claim("lemma-1.1", "lemma-1.2", function="bounds.kappa")
@pytest.mark.parametrize("n", range(3))
def test_one(n): ...

def test_unmarked(): ...

class TestMore:
    @pytest.mark.claim("lemma-1.3")
    def test_two(self): ...
"""


def markers_of(root, source):
    (root / "tests/area").mkdir(parents=True)
    (root / "tests/area/test_it.py").write_text(source)
    return read_markers(root)


def test_markers_are_read_without_running_the_file(tmp_path):
    assert markers_of(tmp_path, f"{SOURCE}raise SystemExit") == [
        Marker(("lemma-1.1", "lemma-1.2"), "bounds.kappa", "test_one", "tests/area/test_it.py", 5),
        Marker(("lemma-1.3",), "", "test_two", "tests/area/test_it.py", 11),
    ]


@pytest.mark.parametrize("written", ["bounds.kappa", "("])
def test_a_marker_that_cannot_be_read_is_named(tmp_path, written):
    with pytest.raises(BuildError, match=r"tests/area/test_it\.py"):
        markers_of(tmp_path, SOURCE.replace('"bounds.kappa"', written))


def test_a_row_says_where_its_claim_is_checked(tmp_path):
    shared = {"link": "", "title": "", "verdict": "holds", "statement": "So.", "chapter": "one"}
    claims = [{"id": f"lemma-1.{number}", **shared} for number in (2, 3, 4)]
    chapters = [SimpleNamespace(name="one", title="One")]
    table = claims_tables(claims, chapters, markers_of(tmp_path, SOURCE), repository=None)
    function, chapter, unmarked = table.replace("<wbr>", "").splitlines()[-3:]
    assert "nodegen.bounds.kappa" in function and "test_one" in function
    assert "Only in the chapter" in chapter and "test_two" in chapter
    assert "No test" in unmarked
