"""Split a sweep into jobs, run them, and gather one row for each trial."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from itertools import pairwise
from typing import Any, TypedDict

import numpy as np
import pandas as pd
import psutil

from nodegen._core.devices import choose_device
from nodegen._core.validation import DEVICE, SEED, Flag, Text
from nodegen.experiments import _cluster, costs
from nodegen.experiments.forecast import Forecast
from nodegen.experiments.limits import LARGE_TEST_ROWS, TRIALS, WORKERS, check_kept, check_total
from nodegen.experiments.trials import Job, Setting, Trial, run_job

#: Past this many numbers in its activations, weights and Adam's state, a stack leaves the cache.
CPU_STACK_NUMBERS = 600_000
#: A stack for a GPU is drawn on the host first, whose memory this spares.
GPU_STACK_NUMBERS = 2**27
MOST_IN_CPU_STACK, MOST_IN_GPU_STACK = 40, 256
#: Each swept value, with its setting and its penalty's weight.
Points = dict[float, tuple[Setting, float]]


class Options(TypedDict, total=False):
    """The keyword arguments that all three experiments take.

    Attributes:
        large_test_rows: The size of a second test set, which adds the columns ``large_test_loss``
            and ``large_gap``. The default, 0, leaves it out.
        keep_models: Whether to add a column ``model`` of ``NeuralODE`` modules.
        keep_losses: Whether to add a column ``losses``: the training loss at each epoch's start.
        device: ``auto``, ``cpu`` or ``cuda``.
        workers: The most local processes to use. The default is one for each usable core,
            as far as the free memory allows.
        scheduler: The address of a Dask scheduler to run on, in place of local processes.
        progress: Called with the share of the expected time that has passed, as
            ``display.Progress`` is.
    """

    large_test_rows: int
    keep_models: bool
    keep_losses: bool
    device: str
    workers: int | None
    scheduler: str | None
    progress: Callable[[float], None] | None


def _stack_size(setting: Setting, on_gpu: bool) -> int:
    architecture = setting.architecture
    numbers = architecture.states(setting.rows) * max(architecture.sizes) + 4 * architecture.weights
    if on_gpu:
        numbers += 10 * (setting.rows + setting.test_rows)
        return min(max(GPU_STACK_NUMBERS // numbers, 1), MOST_IN_GPU_STACK)
    return 1 if architecture.wide else min(max(CPU_STACK_NUMBERS // numbers, 1), MOST_IN_CPU_STACK)


def _stacks(
    points: Points, seeds: range, on_gpu: bool
) -> Iterator[tuple[Setting, tuple[Trial, ...]]]:
    """Trials of one setting in stacks of even size, whatever their penalty's weight."""
    grouped: dict[Setting, list[Trial]] = defaultdict(list)
    for setting, strength in points.values():
        grouped[setting] += [Trial(strength, seed) for seed in seeds]
    for setting, trials in grouped.items():
        count = math.ceil(len(trials) / _stack_size(setting, on_gpu))
        for first, end in pairwise(len(trials) * index // count for index in range(count + 1)):
            yield setting, tuple(trials[first:end])


def _work(job: Job) -> float:
    training, tests, afterwards = job.costs
    return (training + tests) * job.setting.architecture.fewest_evaluations + afterwards


def _workers_that_fit(jobs: list[Job]) -> int:
    stacks = {(job.setting, len(job.trials)) for job in jobs}
    each = max(costs.memory(setting.architecture, size, setting.rows) for setting, size in stacks)
    return max(psutil.virtual_memory().available // each, 1)


def sweep(
    name: str,
    points: Points,
    trials: int,
    seed: int,
    recorded: Mapping[str, Any],
    /,
    *,
    large_test_rows: int = 0,
    keep_models: bool = False,
    keep_losses: bool = False,
    device: str = "auto",
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Callable[[float], None] | None = None,
) -> pd.DataFrame:
    """Run ``trials`` trials at each point.

    Column ``name`` holds the swept values, and each of the ``recorded`` settings gets a column.
    """
    seed = SEED.checked("seed", seed)
    seeds = range(seed, seed + TRIALS.checked("trials", trials))
    check_total(len(points), len(seeds), max(setting.epochs for setting, _ in points.values()))
    scheduler = Text().checked("scheduler", "" if scheduler is None else scheduler)
    workers = None if workers is None else WORKERS.checked("workers", workers)
    # On a cluster, each worker finds its own device.
    device = DEVICE.checked("device", device) if scheduler else choose_device(device).type
    large_test_rows = LARGE_TEST_ROWS.checked("large_test_rows", large_test_rows)
    if keep_models := Flag().checked("keep_models", keep_models):
        sizes = [
            (
                setting.architecture.weights,
                setting.rows + setting.test_rows,
                setting.architecture.dtype.itemsize,
            )
            for setting, _ in points.values()
        ]
        check_kept(sizes, len(seeds), "Use fewer trials or rows, or leave out keep_models.")
    extras = (large_test_rows, keep_models, Flag().checked("keep_losses", keep_losses))
    jobs = [Job(*stack, device, *extras) for stack in _stacks(points, seeds, device == "cuda")]
    # The longest go first, so that no worker is left alone with one at the end.
    jobs.sort(key=_work, reverse=True)
    report = progress or (lambda share: None)
    watch = Forecast([job.setting for job in jobs], [_work(job) for job in jobs], report)
    if scheduler:
        finished = _cluster.on_scheduler(run_job, jobs, scheduler, watch)
    else:
        most = 1 if device == "cuda" else min(workers or len(jobs), _workers_that_fit(jobs))
        finished = _cluster.on_this_machine(run_job, jobs, most, watch)

    # A million trials fit in columns, where a dictionary for each would take gigabytes.
    first_row = {point: index * len(seeds) for index, point in enumerate(points.values())}
    columns: dict[str, np.ndarray] = {}
    report(0.0)
    with closing(finished):
        for index, records in finished:
            job = jobs[index]
            for trial, record in zip(job.trials, records, strict=True):
                row = first_row[job.setting, trial.strength] + trial.seed - seed
                for column, value in record.items():
                    if column not in columns:
                        kind = value.dtype if isinstance(value, np.generic) else object
                        columns[column] = np.empty(len(points) * len(seeds), kind)
                    columns[column][row] = value
    report(1.0)
    all_seeds = np.tile(seeds, len(points))
    which = {
        name: np.repeat(list(points), len(seeds)),
        "trial": all_seeds - seed,
        "seed": all_seeds,
    }
    return pd.DataFrame({**which, **columns, **recorded, "large_test_rows": large_test_rows})
