"""The three experiments against diffrax, torchdiffeq's rk4 and the paper's literal recipe."""

import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import nodegen
from benchmarks.processes import call


class Case(NamedTuple):
    experiment: str
    values: list[float]
    trials: int
    epochs: int
    rows: int
    test_rows: int


CASES = {
    "Figure 1": Case("width", list(range(100, 1000, 100)), 1, 100, 100, 30),
    "Figure 2": Case("solution_penalty", [0, 0.01, 0.08, 0.1], 20, 25, 2000, 2000),
    "Figure 3": Case("lipschitz_penalty", [0, 0.01, 0.1, 1], 20, 50, 100, 20),
    "Figure 1 at width 300": Case("width", [300], 1, 100, 100, 30),
    "Widths 64, 256, 512; 3 seeds": Case("width", [64, 256, 512], 3, 100, 100, 30),
    "Widths 150, 350; 400 rows": Case("width", [150, 350], 1, 100, 400, 100),
    "Figure 2; 3 other λ; 500 rows": Case("solution_penalty", [0, 1e-3, 0.5], 12, 40, 500, 500),
    "Figure 2; 3 seeds; 10,000 rows": Case("solution_penalty", [0, 0.3], 3, 25, 10_000, 2000),
    "Figure 3; 3 other λ; 7 seeds": Case("lipschitz_penalty", [0.003, 0.3, 3], 7, 80, 250, 50),
    "Figure 3; 200 seeds": Case("lipschitz_penalty", [0, 0.01, 0.1, 1], 200, 50, 100, 20),
}
# The literal recipe needs about an hour for all of Figure 1.
LITERAL = ("Figure 1 at width 300", "Figure 2", "Figure 3")


def sweep(case: Case, **options: Any) -> Any:
    """nodegen's results for ``case``."""
    sizes = {"rows": case.rows, "test_rows": case.test_rows, "device": "cpu"}
    run = getattr(nodegen.experiments, case.experiment)
    return run(case.values, case.trials, case.epochs, 0, **sizes, **options)


def time_nodegen(fields: list[Any]) -> tuple[float, float]:
    """Seconds without imports, and the largest solver error."""
    case = Case(*fields)
    # The experiments import torch when one of them is first named.
    getattr(nodegen.experiments, case.experiment)
    started = time.perf_counter()
    results = sweep(case)
    return time.perf_counter() - started, results.solver_error.max()


def rows(only: str) -> Iterator[dict[str, Any]]:
    """One row for each case. Every peer's column is its time divided by nodegen's."""
    for label, case in CASES.items():
        if only not in label:
            continue
        steps, _ = call("with_diffrax", "fewest_steps", case, cores=2)
        (seconds, error), _ = call("peers", "time_nodegen", case)
        (compiling, running, peer_error), _ = call("with_diffrax", "time_sweep", case, steps)
        (on_two, _), _ = call("peers", "time_nodegen", case, cores=2)
        rk4, _ = call("with_torchdiffeq", "time_sweep", case, steps)
        literal = call("with_torchdiffeq", "time_sweep", case, None)[0] if label in LITERAL else 0
        yield {
            "Case": label,
            "Seconds": seconds,
            "diffrax": (compiling + running) / seconds,
            "diffrax, compiled": running / seconds,
            "rk4": rk4 / seconds,
            "Literal": literal / seconds if literal else "",
            "Two cores": seconds / on_two,
            "Error": error,
            "diffrax's error": peer_error,
        }
