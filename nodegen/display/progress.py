"""Progress of a long computation, with an estimate of the time left."""

import sys
import time
from typing import Any

from IPython import get_ipython
from IPython.display import display
from tqdm import tqdm

SECONDS_BETWEEN_UPDATES = 0.5


class Progress:
    """A progress line for a notebook or a terminal. Call it with the share of the work done."""

    def __init__(self, label: str) -> None:
        self.label = label
        self.started = time.monotonic()
        self.shown = -float("inf")
        self.output: Any = None

    def __call__(self, share: float) -> None:
        now = time.monotonic()
        if share < 1 and now - self.shown < SECONDS_BETWEEN_UPDATES:
            return
        self.shown = now
        line = tqdm.format_meter(
            min(share, 1),
            1,
            now - self.started,
            # Rounded down, so that 100% means done.
            prefix=f"{self.label}: {int(100 * min(share, 1))}%",
            bar_format="{desc} in {elapsed}, {remaining} left",
        )
        if not hasattr(get_ipython(), "kernel"):
            print(f"\r{line}  ", end="\n" if share >= 1 else "", file=sys.stderr, flush=True)
            return
        options = {"raw": True, "metadata": {"nodegen": {"progress": min(share, 1)}}}
        if self.output is None:
            self.output = display({"text/plain": line}, display_id=True, **options)
        else:
            self.output.update({"text/plain": line}, **options)
