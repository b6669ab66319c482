"""The panels and sentences that the three experiments' chapters share."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes

from nodegen.display.claims import check, claim
from nodegen.display.figures import COLOURS, panel
from nodegen.display.text import download, say
from nodegen.experiments import Trend, mean_with_interval
from nodegen.formatting import number

SWEPT_LABELS = {"width": "width", "penalty": "penalty λ"}
MARKERS = "os^Dv<>ph"
SOLVER_TOLERANCE = 2e-3


def _swept(trials: pd.DataFrame) -> str:
    return "width" if "width" in trials else "penalty"


def _name(trials: pd.DataFrame, value: float) -> str:
    return f"{'width' if 'width' in trials else 'λ ='} {value:g}"


def log_scale(axes: Axes) -> Axes:
    """Give ``axes`` a logarithmic y axis, unless every trial diverged and it has no points."""
    if axes.dataLim.ymax > 0:
        axes.set_yscale("log")
    return axes


def _along_sweep(trials: pd.DataFrame, ylabel: str) -> tuple[Axes, np.ndarray]:
    """A panel with the swept values in order, and their positions. Penalties are evenly spaced."""
    swept = _swept(trials)
    values = np.sort(trials[swept].unique())
    axes = panel(SWEPT_LABELS[swept], ylabel)
    axes.ticklabel_format(axis="y", scilimits=(-3, 4), useMathText=True)
    if swept == "width":
        return axes, values
    axes.set_xticks(range(len(values)), [f"{value:g}" for value in values])
    return axes, np.arange(len(values))


def boxes(trials: pd.DataFrame, column: str, ylabel: str) -> Axes:
    """A box plot of ``column`` at each penalty."""
    axes, positions = _along_sweep(trials, ylabel)
    groups = [values.dropna() for _, values in trials.groupby("penalty")[column]]
    median = {"color": COLOURS["red"], "linewidth": 2}
    axes.boxplot(groups, positions=positions, manage_ticks=False, medianprops=median)
    return axes


def intervals(series: Mapping[str, tuple[pd.DataFrame, str]], ylabel: str) -> Axes:
    """Means with 95% intervals, for each label's trials and column. Geometric over widths."""
    first = next(iter(series.values()))[0]
    axes, positions = _along_sweep(first, ylabel)
    geometric = _swept(first) == "width"
    nudge = 0.012 * np.ptp(positions)
    for index, (label, (trials, column)) in enumerate(series.items()):
        values = np.log(trials[column]) if geometric else trials[column]
        found = np.array([mean_with_interval(v) for _, v in values.groupby(trials[_swept(first)])])
        # Two seeds far apart give an interval too long for any axis.
        mean, low, high = (np.exp(found.clip(-40, 40)) if geometric else found).T
        axes.errorbar(
            positions + nudge * (2 * index - len(series) + 1),
            mean,
            [mean - low, high - mean],
            marker=MARKERS[index],
            capsize=3,
            label=label if len(series) > 1 else None,
        )
    if geometric:
        return log_scale(axes)
    axes.axhline(0, color=COLOURS["grey"], linewidth=0.8)
    return axes


def _groups(trials: pd.DataFrame) -> list[tuple[pd.DataFrame, dict]]:
    """Each swept value's trials, with its style. Of many values, only three are labelled."""
    groups = list(trials.groupby(_swept(trials)))
    count, palette = len(groups), list(COLOURS.values())
    styled = []
    for index, (value, group) in enumerate(groups):
        colour = palette[index] if count <= 5 else colormaps["viridis"](0.9 * index / (count - 1))
        named = count <= 5 or index in (0, count // 2, count - 1)
        style = {"color": colour, "marker": MARKERS[index % len(MARKERS)]}
        styled.append((group, style | {"label": _name(trials, value) if named else None}))
    return styled


def training_curves(trials: pd.DataFrame) -> Axes:
    """The median training loss at each epoch, for each swept value."""
    axes = panel("epoch", "median training MSE")
    for index, (group, style) in enumerate(_groups(trials)):
        median = pd.DataFrame(np.stack(group["losses"])).median()
        axes.plot(median, markevery=(0.04 * index, 0.2), **style)
    return log_scale(axes)


def scatter(trials: pd.DataFrame, x: str, y: str, xlabel: str, ylabel: str) -> Axes:
    """One point for each trial that did not diverge."""
    axes = panel(xlabel, ylabel)
    axes.ticklabel_format(axis="y", scilimits=(-3, 4), useMathText=True)
    for group, style in _groups(trials):
        kept = group[~group["diverged"]]
        axes.plot(kept[x], kept[y], linestyle="", alpha=0.7, **style)
    return axes


def in_words(found: Trend) -> str:
    """A slope with its interval."""
    if found.seeds < 2:
        return "not measurable, as that takes two swept values and two seeds that never diverged"
    return (
        f"{number(found.slope, 2)} (95% interval {number(found.low, 2)} to "
        f"{number(found.high, 2)}, {found.seeds} seeds)"
    )


def direction(found: Trend) -> str:
    """``rises``, ``falls`` or ``shows no clear trend``."""
    words = {"replicates": "rises", "contradicted": "falls"}
    return words.get(found.verdict(rises=True), "shows no clear trend")


def _accurate(trials: pd.DataFrame) -> bool:
    return bool((trials["solver_error"][~trials["diverged"]] <= SOLVER_TOLERANCE).all())


def report(trials: pd.DataFrame, filename: str) -> None:
    """Count the trials that diverged, check the solver's error, and offer the trials as CSV."""
    failed, kept = trials[trials["diverged"]], trials[~trials["diverged"]]
    counted = f"Of {len(trials):,} trials, {len(failed) or 'none'} diverged."
    if len(failed):
        counted += f" They stay in the CSV file. The first: {failed['failure'].iloc[0]}"
    if len(kept):
        check(
            _accurate(trials),
            f"""{counted} The solver's relative error was at most
            {number(kept["training_solver_error"].max(), 2)} at the checks during training, and
            {number(kept["solver_error"].max(), 2)} for the trained models.""",
        )
    else:
        say(counted)
    download(trials.drop(columns=["losses", "model"], errors="ignore"), filename)


def verdict(
    id: str, statement: str, trials: pd.DataFrame, found: Trend, *, rises: bool, evidence: str
) -> None:
    """Record the verdict on a figure. Any verdict passes, if the solves behind it were accurate."""
    outcome = found.verdict(rises=rises)
    claim(id, statement, verdict=outcome, passed=_accurate(trials), evidence=evidence)
