"""The parts of the reference pages that a build writes."""

import platform
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import loky
from nbformat import NotebookNode
from tqdm import tqdm

from nodegen._core.errors import BuildError
from nodegen.display.claims import VERDICTS
from nodegen.display.text import as_text, markdown_table
from nodegen.publish import layout
from nodegen.publish.book import Chapter, Job
from nodegen.publish.launch import Repository

NAMED_VERSIONS = (
    "python",
    "nodegen",
    "torch",
    "torchdiffeq",
    "numpy",
    "scipy",
    "pandas",
    "matplotlib",
    "papermill",
    "jupyter-book",
)


def gather_claims(notebooks: Mapping[str, NotebookNode]) -> list[dict[str, Any]]:
    """Every chapter's claims, in reading order. Raises BuildError for a failed or repeated one."""
    claims: dict[str, dict[str, Any]] = {}
    for chapter, notebook in notebooks.items():
        for claim in layout.records(notebook, "claim"):
            if claim["passed"] is False:
                raise BuildError(f"Chapter {chapter}: the check of claim {claim['id']} failed.")
            if earlier := claims.get(claim["id"]):
                raise BuildError(
                    f"Chapter {chapter} repeats claim {claim['id']} of {earlier['chapter']}."
                )
            link = f"{chapter}.html#{layout.claim_anchor(claim)}"
            claims[claim["id"]] = {**claim, "chapter": chapter, "link": link}
    return list(claims.values())


def _badge(verdict: str, prefix: str = "") -> str:
    return f'<span class="badge-verdict {layout.tone(verdict)}">{prefix}{verdict}</span>'


def claims_tables(claims: Sequence[dict[str, Any]], chapters: Sequence[Chapter]) -> str:
    """The count of each verdict, and then a table for each chapter."""
    counts = Counter(claim["verdict"] for claim in claims)
    badges = (_badge(verdict, f"{counts[verdict]} × ") for verdict in VERDICTS if counts[verdict])
    parts = [f'<p class="tally">{" ".join(badges)}</p>']
    for chapter in chapters:
        rows = [
            {
                "Claim": '<a href="{link}" data-claim="{id}">{title}</a>'.format_map(claim),
                "Verdict": _badge(claim["verdict"]),
                "Statement": claim["statement"],
            }
            for claim in claims
            if claim["chapter"] == chapter.name
        ]
        if rows:
            parts += [f"## {chapter.title}", "{.claims}\n" + markdown_table(rows)]
    return "\n\n".join(parts)


def figure_verdicts(claims: Sequence[dict[str, Any]]) -> str:
    """How the paper's experiments came out, in one line."""
    found = (
        f'<a href="{claim["link"]}">{_badge(claim["verdict"], claim["title"] + ": ")}</a>'
        for claim in claims
        if claim["id"].startswith("figure-")
    )
    return f'<p class="tally">The experiments, repeated: {" ".join(found)}</p>'


def commands(manual: Mapping[str, str]) -> str:
    """Each command's help."""
    return "\n\n".join(f"### nodegen {name}\n\n```text\n{text}```" for name, text in manual.items())


def parameter_tables(chapters: Sequence[Chapter]) -> str:
    """Each chapter's parameters, with their values under both profiles."""
    parts = []
    for chapter in chapters:
        rows = [
            {
                "Name": f"`{name}`",
                "Quick": as_text(repr(parameter.default)),
                "Paper": as_text(repr(chapter.settings.paper.get(name, parameter.default))),
                "Meaning (and limits)": as_text(parameter.description),
            }
            for name, parameter in chapter.parameters.items()
        ]
        if rows:
            parts += [f"### {as_text(chapter.name)}", "{.parameters}\n" + markdown_table(rows)]
    return "\n\n".join(parts)


def about_build(
    jobs: Sequence[Job],
    notebooks: Mapping[str, NotebookNode],
    versions: Mapping[str, str],
    device: str,
    repository: Repository | None,
) -> str:
    """The machine, run times and versions of this build."""
    machine = {
        "Profile": ", ".join({job.profile for job in jobs}),
        "Device": as_text(device),
        "System": f"{platform.system()}, {platform.machine()}",
        "Cores": str(loky.cpu_count()),
    }
    if any(job.values.get("scheduler") for job in jobs):
        machine["Experiments"] = "On a Dask cluster"
    if repository:
        commit = f"{repository.url}/commit/{repository.commit}"
        machine["Commit"] = f"[{repository.commit[:7]}]({commit})"
    times = (
        {
            "Chapter": f"[{job.chapter.title}]({job.chapter.name}.ipynb)",
            "Minutes and seconds": tqdm.format_interval(
                notebooks[job.chapter.name].metadata.papermill.duration
            ),
        }
        for job in jobs
    )
    named = ({"Package": name, "Version": versions.get(name, "")} for name in NAMED_VERSIONS)
    return "\n\n".join(
        [
            markdown_table([machine]),
            "## Run times",
            markdown_table(times),
            "## Versions",
            markdown_table(named),
        ]
    )
