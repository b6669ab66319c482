"""A curve through rows in time: the best of a few smoothers. None of them is an ODE."""

from functools import partial

import numpy as np
from scipy.ndimage import median_filter

from nodegen._core.progress import ProgressCallback, part_of, silent
from nodegen.tables._fitting.baselines import tuned_spline
from nodegen.tables._fitting.choice import (
    CONSTANT,
    Fit,
    Method,
    Predictor,
    by_column,
    centre_and_scale,
    constant,
    deal_folds,
    robust_spread,
    validation_errors,
)
from nodegen.tables._fitting.series import tuned_series

COSINES, SPLINE, RANK_SPLINE = "cosine regression", "smoothing spline", "spline in time's rank"
MEDIAN = "running median"
WINDOWS = (3, 7, 15, 31, 63, 127)
#: A wild value is this many spreads of its column away from the median of this many neighbours.
WILD, NEIGHBOURS = 3, 9
#: A curve goes on for this many average gaps past the first and the last time, and then is flat.
SPARE_GAPS = 3
#: A gap is long if it is this many times the median one.
LONG_GAP = 20
#: The share of the work that the cosines take.
COSINES_WORK = 0.7


def _tamed(t: np.ndarray, y: np.ndarray) -> np.ndarray:
    """``y`` with wild values, such as -999 for a missing one, replaced by their neighbours'."""
    order = np.argsort(t, kind="stable")
    local = np.empty_like(y)
    local[order] = median_filter(y[order], (NEIGHBOURS, 1), mode="mirror")
    return np.where(np.abs(y - local) > WILD * robust_spread(y), local, y)


def _clock(times: np.ndarray, steps: np.ndarray) -> Predictor:
    """Places in [0, 1], which move on in proportion to ``steps`` between the rising ``times``."""
    if not len(steps):
        return lambda new: np.full(len(new), 0.5)
    spare = SPARE_GAPS * steps.mean()
    reach = spare * np.diff(times)[[0, -1]] / steps[[0, -1]]
    knots = np.r_[times[0] - reach[0], times, times[-1] + reach[1]]
    places = np.cumsum(np.r_[0, spare, steps, spare])
    return lambda new: np.interp(np.ravel(new), knots, places / places[-1])


def _on_clock(method: Method, clock: Predictor, rows: np.ndarray) -> Predictor:
    curve = method(rows)
    return lambda new: curve(clock(new))


def _running_median(t: np.ndarray, y: np.ndarray, window: int, rows: np.ndarray) -> Predictor:
    order = np.argsort(t[rows], kind="stable")
    times, columns = t[rows][order], y[rows][order].T
    medians = [median_filter(column, min(window, len(times)), mode="reflect") for column in columns]
    return lambda new: np.transpose([np.interp(np.ravel(new), times, m) for m in medians])


def fit_curve(
    t: np.ndarray,
    y: np.ndarray,
    subjects: np.ndarray | None = None,
    progress: ProgressCallback = silent,
) -> Fit:
    """Fit times ``t`` to values ``y``, which are n by d. The rows come in random order."""
    t = t.ravel()
    times, folds = np.unique(t), deal_folds(len(t), subjects)
    gaps = np.diff(times)
    short = gaps.clip(max=LONG_GAP * np.median(gaps)) if len(gaps) else gaps
    # Cosines and knots spread evenly over the span, so a span that is mostly gaps wastes them.
    clustered = short.sum() < 0.75 * gaps.sum()
    even, packed = _clock(times, gaps), _clock(times, short if clustered else gaps)
    cosines = tuned_series(packed(t), _tamed(packed(t), y), part_of(progress, 0, COSINES_WORK))
    y_scale = centre_and_scale(y)[1]
    methods: dict[str, Method] = {
        CONSTANT: partial(constant, y),
        COSINES: partial(_on_clock, cosines, packed),
        SPLINE: partial(_on_clock, tuned_spline(even(t), y, folds), even),
        MEDIAN: min(
            (partial(_running_median, t, y, window) for window in WINDOWS),
            key=lambda method: (validation_errors(method, t, y, folds) / y_scale).sum(),
        ),
    }
    words = {
        CONSTANT: "the median of the training values",
        COSINES: "a sum of cosines of the time, fitted by penalised least squares"
        + (", with long gaps in the record shortened" if clustered else ""),
        SPLINE: "a cubic smoothing spline of the time",
        MEDIAN: "the median of the training values that are nearest in time",
    }
    if clustered:
        ranks = _clock(times, np.ones(len(gaps)))
        methods[RANK_SPLINE] = partial(_on_clock, tuned_spline(ranks(t), y, folds), ranks)
        words[RANK_SPLINE] = "a cubic smoothing spline, with the training times evenly spaced"
    progress((1 + COSINES_WORK) / 2)
    errors = [validation_errors(method, t, y, folds) for method in methods.values()]
    names = [list(methods)[best] for best in np.argmin(errors, axis=0)]
    fitted = {name: methods[name](np.ones(len(t), bool)) for name in {*names, SPLINE}}
    return Fit(by_column(fitted, names), tuple(names), words, SPLINE, fitted[SPLINE])
