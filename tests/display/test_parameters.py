import pytest
from markdown_it import MarkdownIt
from mdit_py_plugins.dollarmath import dollarmath_plugin

from nodegen import chapters, display
from nodegen._core.errors import InputError
from nodegen._core.validation import Text, Whole

MARKDOWN = MarkdownIt().enable("table").use(dollarmath_plugin)


def test_a_chapter_checks_and_lists_its_parameters(shown, monkeypatch):
    declared = chapters.Settings({"rows": Whole(1, 9), "scheduler": Text()}, paper={"rows": 9})
    monkeypatch.setitem(chapters.SETTINGS, "demo", declared)
    namespace = {"rows": 3.0, "scheduler": "private"}
    display.use_parameters("demo", namespace)
    assert repr(namespace["rows"]) == "3"
    assert "rows = 3. The paper profile has rows = 9.</p>" in MARKDOWN.render(shown[0][0])
    assert "private" not in shown[0][0]
    # What plain papermill leaves when a name is misspelt.
    with pytest.raises(InputError, match="Did you mean 'rows'"):
        display.use_parameters("demo", namespace | {"row": 5, "In": ["# Parameters\nrow = 5\n"]})
