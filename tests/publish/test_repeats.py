"""Which repeats of ``run`` and ``build`` count as a different result."""

from pathlib import Path

from nodegen.cli import main

CHAPTER = """
import random
import pandas as pd
from nodegen.display import Progress, download, panel, slider

Progress("Training")(random.random())
slider(lambda top: panel("x", "y", ylim=(0, top)), {"Top": [1, 2]}, caption="Move.", alt="Axes")
download(pd.DataFrame({"size": [size]}), "demo.csv")
"""


def test_run_keeps_other_parameters_but_not_a_plain_repeat(tiny_book, capsys):
    tiny_book.chapter("demo", CHAPTER, parameters="size = 1\ndevice = 'auto'")
    assert main(["run", "demo"]) == main(["run", "demo", "--device", "cpu"]) == 0
    assert not Path("_build/earlier").exists()
    first = {path.name: path.read_bytes() for path in Path("_build").glob("demo.*")}
    assert main(["run", "demo", "-p", "size", "2"]) == 0
    (kept,) = Path("_build/earlier").iterdir()
    assert f"kept in {kept}\n" in capsys.readouterr().err
    assert {path.name: path.read_bytes() for path in kept.glob("demo.*")} == first
    assert (len(first), Path("_build/demo.csv").read_text()) == (3, "size\n2\n")


def test_build_keeps_other_outputs_but_not_other_prose(tiny_book, capsys, monkeypatch):
    # This page shows the run times, and where the chapters ran.
    tiny_book.real_page("this_build")
    monkeypatch.setattr("nodegen.experiments.scheduler.check_scheduler", lambda address: None)
    for prose, options in {"Draft.": [], "Better.": ["--scheduler", "there"]}.items():
        tiny_book.chapter("index", "print(6 * 7000)", text=prose, parameters="scheduler = ''")
        assert main(["build", *options]) == 0
        about = Path("_build/html/this_build.html").read_text("utf-8")
        assert ("On a Dask cluster" in about) == bool(options)
    assert not Path("_build/earlier").exists()
    tiny_book.chapter("index", "print(6 * 8000)")
    assert main(["build", "--profile", "quick"]) == 0
    (kept,) = Path("_build/earlier").glob("site-paper-*")
    assert f"kept in {kept}\n" in capsys.readouterr().err
    assert "42000" in (kept / "index.html").read_text("utf-8")
    assert (kept / "_static/nodegen.css").is_file()
    assert "48000" in Path("_build/html/index.html").read_text("utf-8")
