import base64
import io
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import settings as limits
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from mdit_py_plugins.dollarmath import dollarmath_plugin

from nodegen import display
from nodegen._core.errors import InputError

MARKDOWN = MarkdownIt().enable("table").use(dollarmath_plugin)


QUICK = limits(derandomize=True, deadline=None)


@QUICK
@given(st.text(st.characters(min_codepoint=9, max_codepoint=300)))
def test_as_text_shows_exactly_what_was_typed(text):
    _, inline, _ = MARKDOWN.parse(f"x {display.as_text(text)} x")
    assert [(token.type, token.content) for token in inline.children] == [
        ("text", f"x {' '.join(text.split())} x")
    ]


def test_bars_do_not_split_a_tables_cells(shown):
    cells = {"a": "$|x| \\le \\|A\\|$", "b": "x|y", "c": display.as_text("$|$"), "d": np.True_}
    display.table([cells])
    assert re.findall("<td.*?>(.*)</td>", MARKDOWN.render(shown[0][0])) == [
        '<span class="math inline">\\vert x\\vert  \\le \\Vert A\\Vert</span>',
        "x|y",
        "$|$",
        "yes",
    ]


def test_a_download_holds_the_csv(shown):
    trials = pd.DataFrame({"gap": [0.1, 1 / 3]})
    display.download(trials, "trials.csv")
    csv = base64.b64decode(re.search('base64,(.*?)"', shown[0][0])[1])
    assert pd.read_csv(io.BytesIO(csv)).equals(trials)
    with pytest.raises(InputError):
        display.download(trials, "../trials.csv")
