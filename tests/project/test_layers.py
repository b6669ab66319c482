"""What lint-imports cannot see for itself."""

from pathlib import Path

PACKAGE = Path(__file__).parents[2] / "nodegen"


def test_every_folder_of_code_is_a_package():
    # Python imports from a folder without __init__.py, but lint-imports passes it by.
    folders = {path.parent for path in PACKAGE.glob("**/[!.]*/*.py")}
    assert len(folders) > 10
    assert [folder for folder in folders if not (folder / "__init__.py").is_file()] == []
