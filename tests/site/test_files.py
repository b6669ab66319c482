"""The files of the whole book, built under the quick profile."""

import json
import sys
from pathlib import Path

import nbformat

ROOT = Path(__file__).parents[2]
# What the book has found. A chapter that changes its verdict must change this list too.
VERDICTS = {
    "holds": """
        definition-3.1 definition-3.2 definition-3.4 lemma-3.3 lemma-3.5 lemma-3.6 lemma-3.7
        lemma-3.8 assumption-1 assumption-2 remark-5.6 mf-act mf-decay mf-flow-nu mf-flow-tau
        mf-gram mf-init mf-kl mf-net mf-ode mf-radius""",
    "holds once corrected": "definition-3.9 lemma-3.10 remark-5.4 remark-5.8 mf-eig mf-loss",
    "holds in part": "assumption-3 assumption-4 mf-data",
    "false as printed": """
        lemma-5.1 corollary-5.2 lemma-5.3 corollary-5.5 lemma-5.7 theorem-5.9 theorem-6.1""",
    "inconclusive": "mf-gen",
    "quoted": "theorem-A.1 theorem-A.2 theorem-A.3 corollary-A.4",
}


def test_every_statement_has_its_verdict_in_the_list_and_on_its_page(quick_site):
    claims = {claim["id"]: claim for claim in json.loads((quick_site / "claims.json").read_text())}
    expected = {name: verdict for verdict, names in VERDICTS.items() for name in names.split()}
    assert {name: claims[name]["verdict"] for name in expected} == expected
    for figure in ("figure-1", "figure-2", "figure-3"):
        assert claims[figure]["verdict"] in ("replicates", "contradicted", "inconclusive")
    for claim in claims.values():
        page, anchor = claim["link"].split("#")
        box = (quick_site / page).read_text("utf-8").partition(f'id="{anchor}"')[2]
        assert f"Verdict on {claim['title']}: {claim['verdict']}." in box.partition("</p>")[0]


def test_no_page_is_over_three_megabytes(quick_site):
    sizes = {page.name: page.stat().st_size for page in quick_site.glob("*.html")}
    assert len(sizes) > 15
    assert {name: size for name, size in sizes.items() if size > 3e6} == {}


def test_no_file_holds_a_path_of_this_machine(quick_site):
    paths = [str(folder).encode() + b"/" for folder in (ROOT, sys.prefix, Path.home())]
    paths = [path for path in paths if path.count(b"/") > 2]
    files = (file for file in quick_site.rglob("*") if file.is_file())
    assert [file for file in files if any(map(file.read_bytes().__contains__, paths))] == []


def test_colab_opens_the_committed_notebooks_behind_an_install(quick_site):
    for source in ROOT.glob("book/*.ipynb"):
        install, *copied = nbformat.read(quick_site / "colab/book" / source.name, 4).cells
        assert "example/book@0123abc" in install.source
        code = [
            [c.source for c in cells if c.cell_type == "code"]
            for cells in (copied, nbformat.read(source, 4).cells)
        ]
        assert code[0] == code[1]
