import base64
import io
import math
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import settings as limits
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from mdit_py_plugins.dollarmath import dollarmath_plugin
from PIL import Image

from nodegen import chapters, display
from nodegen._core.errors import InputError
from nodegen._core.validation import Text, Whole
from nodegen.display import sliders

MARKDOWN = MarkdownIt().enable("table").use(dollarmath_plugin)
QUICK = limits(derandomize=True, deadline=None)


def line(slope):
    axes = display.panel("x", "y", ylim=(0, 5))
    axes.plot([0, 1], [0, slope], label="line")
    return axes


@QUICK
@given(st.text(st.characters(min_codepoint=9, max_codepoint=300)))
def test_as_text_shows_exactly_what_was_typed(text):
    _, inline, _ = MARKDOWN.parse(f"x {display.as_text(text)} x")
    assert [(token.type, token.content) for token in inline.children] == [
        ("text", f"x {' '.join(text.split())} x")
    ]


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (np.int64(-12000), "−12,000"),
        (0.0, "0"),
        (0.99999, "1.00"),
        (0.0012345, "0.00123"),
        (6.02e23, "6.02×10²³"),
        (-1e-5, "−1.00×10⁻⁵"),
        (math.inf, "∞"),
        (math.nan, "undefined"),
    ],
)
def test_number(value, text):
    assert display.number(value) == text


def test_bars_do_not_split_a_tables_cells(shown):
    cells = {"a": "$|x| \\le \\|A\\|$", "b": "x|y", "c": display.as_text("$|$"), "d": np.True_}
    display.table([cells])
    assert re.findall("<td.*?>(.*)</td>", MARKDOWN.render(shown[0][0])) == [
        '<span class="math inline">\\vert x\\vert  \\le \\Vert A\\Vert</span>',
        "x|y",
        "$|$",
        "yes",
    ]


def test_a_figure_is_its_panels_and_then_a_caption(shown):
    display.figure(line(1), line(2), caption="It\nrises.", alt=["Slowly", "Fast"])
    *panels, caption = shown
    assert [about["image/png"]["alt"] for _, about in panels] == ["Slowly", "Fast"]
    assert Image.open(io.BytesIO(panels[0][0]["image/png"])).getbbox()
    assert caption == ("**Figure.** It rises.", {"nodegen": {"caption": True}})


def test_the_live_slider_shows_the_same_frames_as_the_static_one(shown, monkeypatch):
    live, made = sliders._live, []
    monkeypatch.setattr(sliders, "_live", lambda *args: made.append(live(*args)) or made[0])
    controls = {"a": [1, 2], "b": [0.5, 1, 2]}
    display.slider(lambda a, b: line(a + b / 3), controls, caption="", alt="", start=[0, -1])
    stored = re.findall('data-src="data:image/png;base64,(.*?)"', shown[0][0]["text/html"])
    frames = [base64.b64decode(frame) for frame in stored]
    first, second, image = made[0].children
    assert len(set(frames)) == 6
    assert bytes(image.value) == frames[2]
    first.value, second.value = 1, 1
    assert bytes(image.value) == frames[4]


def test_a_failed_check_or_claim_raises(shown):
    with pytest.raises(display.CheckFailed, match="They differ"):
        display.check(np.False_, "They differ.")
    with pytest.raises(display.CheckFailed, match=r"theorem-A\.1"):
        display.claim("theorem-A.1", "So.", verdict="holds", passed=np.False_, evidence="No.")
    assert shown[0][1]["nodegen"]["claim"]["passed"] is False


@pytest.mark.parametrize(
    ("id", "verdict", "passed"),
    [
        ("Lemma 1", "holds", True),
        ("lemma-1", "true", True),
        ("lemma-1", "holds", None),
        ("lemma-1", "quoted", True),
    ],
)
def test_a_malformed_claim_is_refused(id, verdict, passed):
    with pytest.raises(InputError):
        display.claim(id, "So.", verdict=verdict, passed=passed, evidence="Seen.")


def test_a_download_holds_the_csv(shown):
    trials = pd.DataFrame({"gap": [0.1, 1 / 3]})
    display.download(trials, "trials.csv")
    csv = base64.b64decode(re.search('base64,(.*?)"', shown[0][0])[1])
    assert pd.read_csv(io.BytesIO(csv)).equals(trials)
    with pytest.raises(InputError):
        display.download(trials, "../trials.csv")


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


def test_progress_in_a_terminal_estimates_the_time_left(capsys, monkeypatch):
    clock = iter([0, 10, 10.1, 39, 40])
    monkeypatch.setattr("nodegen.display.progress.time.monotonic", lambda: next(clock, 40))
    progress = display.Progress("Training")
    for share in (0.25, 0.26, 0.999, 1):
        progress(share)
    assert [line.strip() for line in capsys.readouterr().err.split("\r")[1:]] == [
        "Training: 25% in 00:10, 00:30 left",
        "Training: 99% in 00:39, 00:00 left",
        "Training: 100% in 00:40, 00:00 left",
    ]
