"""A map from inputs to values: least squares, unless a neural ODE or another fit clearly wins."""

import numpy as np

from nodegen._core.progress import ProgressCallback, silent
from nodegen.tables._fitting.baselines import fit_line, fit_robust_line
from nodegen.tables._fitting.choice import (
    CONSTANT,
    Fit,
    Method,
    by_column,
    clearly_best_methods,
    constant,
    deal_folds,
)
from nodegen.tables._fitting.flows import fit_flow

FLOW, LINE, ROBUST_LINE = "neural ODE", "linear regression", "robust linear regression"
#: A flow is judged on one fold, and fewer subjects than this cannot tell it from luck.
FEWEST_VALIDATORS = 5


def fit_map(
    x: np.ndarray,
    y: np.ndarray,
    subjects: np.ndarray | None = None,
    seed: int = 0,
    progress: ProgressCallback = silent,
) -> Fit:
    """Fit inputs ``x`` to values ``y``. Each has a row for an observation, in random order."""
    if subjects is None:
        subjects = np.arange(len(x))
    methods: dict[str, Method] = {
        CONSTANT: lambda rows: constant(y, rows),
        LINE: lambda rows: fit_line(x[rows], y[rows]),
        ROBUST_LINE: lambda rows: fit_robust_line(x[rows], y[rows]),
    }
    words = {
        CONSTANT: "the median of the training values",
        LINE: "a linear function of the inputs, by least squares",
        ROBUST_LINE: "a linear function of the inputs, by least absolute error with a ridge",
    }
    names = clearly_best_methods(methods, LINE, x, y, subjects)
    fitted = {name: method(np.ones(len(x), bool)) for name, method in methods.items()}
    out, flow = deal_folds(len(x), subjects) == 0, None
    validators = np.where(out, subjects, -1)
    if len(np.unique(validators[out])) >= FEWEST_VALIDATORS:
        flow = fit_flow(x, y, fitted[ROBUST_LINE], validators, seed, progress)
        words[FLOW] = "a flow that did not beat its linear start"
    if flow is not None:
        linear = by_column({name: methods[name](~out) for name in set(names)}, names)
        gain = np.abs(linear(x) - y) - np.abs(flow.predict(x) - y)
        # The validation rows can miss the few huge values at which a flow goes astray.
        wins = (gain[out].mean(axis=0) > 0) & (gain.mean(axis=0) > 0)
        names = [FLOW if won else name for name, won in zip(names, wins, strict=True)]
        fitted[FLOW] = flow.predict
        words[FLOW] = (
            f"a linear read-out of a flow with {flow.decode.in_features} states, which the scaled "
            f"inputs start, solved on [0, 1] by the Runge-Kutta method with step {1 / flow.steps:g}"
        )
    return Fit(by_column(fitted, names), tuple(names), words, LINE, fitted[LINE])
