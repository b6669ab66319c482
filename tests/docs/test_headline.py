"""The figures that the README repeats equal those of the pages that give their method."""

import re


def first_column(page):
    """From the label of each row of a table to the cell after it."""
    return dict(re.findall(r"(?m)^\| ([^|]+) \| ([^|]+) \|", page.text))


def test_the_risks_are_the_manual_s(pages):
    cells = first_column(pages["README.md"]).items()
    risks = {label: cell for label, cell in cells if cell[0].isdigit()}
    assert risks
    assert risks.items() <= first_column(pages["docs/certificates.md"]).items()


def test_the_times_are_the_benchmarks(pages):
    readme, benchmarks = pages["README.md"].text, pages["book/benchmarks.md"].text
    assert re.search(r"`make book` takes about \S+ minutes on two cores", benchmarks)[0] in readme
    against_diffrax = re.findall(r"(?m)^\| Figure \d \| \S+ \| (\S+) \|", benchmarks)
    least, _, most = sorted(against_diffrax, key=float)
    assert f"run {least} to {most} times as fast" in readme
