"""Running several chapters at once, with progress on standard error."""

import shutil
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait

import loky
from nbformat import NotebookNode
from tqdm import tqdm

from nodegen.publish import layout
from nodegen.publish.book import ChapterJob
from nodegen.publish.kernel import Execution

MOST_AT_ONCE = 4
SECONDS_BETWEEN_LOG_LINES = 20


def announce(line: str, *, passing: bool = False) -> None:
    """Write a line of progress. On a terminal, the next line replaces a ``passing`` one."""
    if sys.stderr.isatty():
        shown = line[: shutil.get_terminal_size().columns - 1] if passing else f"{line}\n"
        print(f"\r\x1b[K{shown}", end="", file=sys.stderr, flush=True)
    elif line:
        print(line, file=sys.stderr, flush=True)


def _place(run: Execution) -> str:
    return run.step[0] or (f"cell {run.cell} of {run.cells}" if run.cell else "starting")


def _status(unfinished: Sequence[Execution], workers: int) -> str:
    parts = [f"{run.name}, {_place(run)}" for run in unfinished if run.started]
    # With other parameters the usual times say nothing. A long step gives its own estimate.
    if all(run.job.usual for run in unfinished):
        lefts = [run.seconds_left() for run in unfinished]
        parts.insert(0, f"About {tqdm.format_interval(max(*lefts, sum(lefts) / workers, 1))} left")
    return " | ".join(parts)


def run_jobs(
    jobs: Sequence[ChapterJob], finished: Callable[[ChapterJob, NotebookNode], None]
) -> None:
    """Run ``jobs``, longest first, and call ``finished`` on each. The first failure stops all."""
    # Matplotlib warns when it first lists the fonts, and a warning would fail the chapter.
    import matplotlib.font_manager  # noqa: F401

    # Unlike the operating system's count, this one sees a container's quota, such as Binder's.
    workers = min(loky.cpu_count(), MOST_AT_ONCE)
    runs = [Execution(job) for job in sorted(jobs, key=lambda job: -job.expected_seconds)]
    pool = ThreadPoolExecutor(workers)
    pending = {pool.submit(run.run): run for run in runs}
    logged = -float("inf")
    try:
        while pending:
            if sys.stderr.isatty() or time.monotonic() - logged > SECONDS_BETWEEN_LOG_LINES:
                announce(_status(list(pending.values()), workers), passing=True)
                logged = time.monotonic()
            done = wait(pending, timeout=0.5, return_when=FIRST_COMPLETED).done
            for future in sorted(done, key=lambda future: future.exception() is not None):
                run, notebook = pending.pop(future), future.result()
                finished(run.job, notebook)
                took = tqdm.format_interval(notebook.metadata.papermill.duration)
                announce(f"[{len(runs) - len(pending)}/{len(runs)}] {run.name} ran in {took}")
                for notice in layout.records(notebook, "notice"):
                    announce(f"{run.name}: {notice}")
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        for run in pending.values():
            run.stop()
        pool.shutdown()
        announce("", passing=True)
