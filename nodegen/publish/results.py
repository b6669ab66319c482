"""Telling whether two runs of a chapter gave the same result."""

import hashlib
import json

from nbformat import NotebookNode

from nodegen.publish import layout
from nodegen.publish.book import ChapterJob

# A live widget's id is random. What it shows is in the same output, as HTML.
WIDGET = "application/vnd.jupyter.widget-view+json"


def result_digest(job: ChapterJob, notebook: NotebookNode) -> str:
    """A digest of the parameters and outputs, without the prose, or when and where it ran."""
    outputs = [out for out in layout.outputs(notebook) if layout.record(out, "progress") is None]
    # A kernel cuts printed text into pieces by the clock.
    printed = "".join(out.text for out in outputs if out.get("name") == "stdout")
    shown = [{k: v for k, v in out.data.items() if k != WIDGET} for out in outputs if "data" in out]
    causes = json.dumps([job.settings, printed, shown], sort_keys=True)
    return hashlib.sha256(causes.encode()).hexdigest()
