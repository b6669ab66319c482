"""Choose among ways to fit by cross-validation, for each value column."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

Predictor = Callable[[np.ndarray], np.ndarray]
#: Fits the rows that a mask picks.
Method = Callable[[np.ndarray], Predictor]
Progress = Callable[[float], None]

FOLDS = 5
#: No more folds are scored once they hold this many rows.
ENOUGH_ROWS = 1000
CONSTANT = "constant"


@dataclass(frozen=True)
class Fit:
    """What was chosen, beside the classical method that it should match."""

    predict: Predictor
    #: For each value column, the method that was chosen.
    names: tuple[str, ...]
    #: What each method that was tried is, in words.
    methods: Mapping[str, str]
    rival_name: str
    rival: Predictor


def deal_folds(rows: int, subjects: np.ndarray | None = None) -> np.ndarray:
    """A fold for each of rows that come in random order. A subject's rows share one."""
    if subjects is None or (subjects == subjects[0]).all():
        return np.arange(rows) % FOLDS
    return pd.factorize(subjects)[0] % FOLDS


def constant(y: np.ndarray) -> Method:
    """The median, whatever the input."""

    def fit(rows: np.ndarray) -> Predictor:
        middle = np.median(y[rows], axis=0)
        return lambda new: np.tile(middle, (len(new), 1))

    return fit


def validation_errors(
    method: Method, x: np.ndarray, y: np.ndarray, folds: np.ndarray
) -> np.ndarray:
    """Each column's mean error on folds that ``method`` did not see."""
    errors: list[np.ndarray] = []
    for fold in range(folds.max() + 1):
        out = folds == fold
        if sum(map(len, errors)) < ENOUGH_ROWS and not out.all():
            errors.append(np.abs(method(~out)(x[out]) - y[out]))
    if not errors:
        return np.zeros(y.shape[1])
    return np.nan_to_num(np.concatenate(errors).mean(axis=0), nan=np.inf)


def best_methods(
    methods: Mapping[str, Method], x: np.ndarray, y: np.ndarray, folds: np.ndarray
) -> list[str]:
    """For each column, the name of the method that errs least. The first wins a tie."""
    errors = [validation_errors(method, x, y, folds) for method in methods.values()]
    return [list(methods)[best] for best in np.argmin(errors, axis=0)]


def by_column(predictors: Mapping[str, Predictor], names: Sequence[str]) -> Predictor:
    """Takes each column from the predictor that ``names`` gives it."""

    def predict(new: np.ndarray) -> np.ndarray:
        found = {name: predictors[name](new) for name in set(names)}
        return np.column_stack([found[name][:, k] for k, name in enumerate(names)])

    return predict
