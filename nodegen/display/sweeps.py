"""The panels and sentences that the three experiments' chapters share."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes

from nodegen._core.formatting import number, upper_bound
from nodegen._core.intervals import mean_with_interval
from nodegen.display import figures
from nodegen.display.claims import check, claim
from nodegen.display.figures import COLOURS, panel
from nodegen.display.text import download, say, table
from nodegen.experiments.trends import Trend, swept_column

SWEPT_LABELS = {"width": "width", "penalty": "penalty λ"}
MARKERS = "os^Dv<>ph"
SOLVER_TOLERANCE = 2e-3


def _finished(trials: pd.DataFrame, column: str) -> pd.Series:
    """``column``, with NaN for the trials that diverged. Their norms are not those of a model."""
    return trials[column].where(~trials["diverged"])


def on_the_same_trials(*runs: pd.DataFrame) -> list[pd.DataFrame]:
    """The trials that all ``runs`` share. One that diverged in any run counts so in each."""
    keys = [swept_column(runs[0]), "seed"]
    indexed = [run.set_index(keys) for run in runs]
    marks = pd.concat([run["diverged"] for run in indexed], axis=1, join="inner").any(axis=1)
    return [run.loc[marks.index].assign(diverged=marks).reset_index() for run in indexed]


def log_scale(axes: Axes) -> Axes:
    """Give ``axes`` a logarithmic y axis, unless every trial diverged and it has no points."""
    if axes.dataLim.ymax > 0:
        axes.set_yscale("log")
    return axes


def _along_sweep(trials: pd.DataFrame, ylabel: str) -> tuple[Axes, np.ndarray]:
    """A panel with the swept values in order, and their positions. Penalties are evenly spaced."""
    swept = swept_column(trials)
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
    groups = [group.dropna() for _, group in _finished(trials, column).groupby(trials["penalty"])]
    median = {"color": COLOURS["red"], "linewidth": 2}
    axes.boxplot(groups, positions=positions, manage_ticks=False, medianprops=median)
    return axes


def intervals(series: Mapping[str, tuple[pd.DataFrame, str]], ylabel: str) -> Axes:
    """Means with 95% intervals, for each label's trials and column. Geometric over widths."""
    first = next(iter(series.values()))[0]
    axes, positions = _along_sweep(first, ylabel)
    swept = swept_column(first)
    geometric = swept == "width"
    nudge = 0.012 * np.ptp(positions)
    for index, (label, (trials, column)) in enumerate(series.items()):
        values = _finished(trials, column)
        if geometric:
            values = np.log(values.where(values > 0))
        found = np.array([mean_with_interval(v) for _, v in values.groupby(trials[swept])])
        # Two seeds far apart give an interval too long for any axis.
        mean, low, high = (np.exp(found.clip(-200, 200)) if geometric else found).T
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
    swept = swept_column(trials)
    groups, name = list(trials.groupby(swept)), "width" if swept == "width" else "λ ="
    count, palette = len(groups), list(COLOURS.values())
    styled = []
    for index, (value, group) in enumerate(groups):
        colour = palette[index] if count <= 5 else colormaps["viridis"](0.9 * index / (count - 1))
        named = count <= 5 or index in (0, count // 2, count - 1)
        style = {"color": colour, "marker": MARKERS[index % len(MARKERS)]}
        styled.append((group, style | {"label": f"{name} {value:g}" if named else None}))
    return styled


def training_curves(trials: pd.DataFrame) -> Axes:
    """The median training loss at each epoch, for each swept value, without diverged trials."""
    axes = panel("epoch", "median training MSE")
    for index, (group, style) in enumerate(_groups(trials)):
        curves = group["losses"][~group["diverged"]]
        if len(curves) and len(curves.iloc[0]):
            median = np.median(np.stack(curves.tolist()), axis=0, overwrite_input=True)
            # Markers are spaced along the line, and one epoch makes no line.
            axes.plot(median, markevery=(0.04 * index, 0.2) if len(median) > 1 else None, **style)
    return log_scale(axes)


def scatter(trials: pd.DataFrame, x: str, y: str, xlabel: str, ylabel: str) -> Axes:
    """One point for each trial that did not diverge."""
    axes = panel(xlabel, ylabel)
    axes.ticklabel_format(axis="y", scilimits=(-3, 4), useMathText=True)
    for group, style in _groups(trials):
        kept = group[~group["diverged"]]
        axes.plot(kept[x], kept[y], linestyle="", alpha=0.7, **style)
    return axes


def figure(trials: pd.DataFrame, *panels: Axes, caption: str, alt: str | Sequence[str]) -> None:
    """Show panels of ``trials``, and say which are missing from them."""
    failed = int(trials["diverged"].sum())
    if failed == len(trials):
        return say("Divergence left no trial to draw here.")
    if failed:
        caption += f" Divergence leaves out {failed:,} of the {len(trials):,} trials."
    figures.figure(*panels, caption=caption, alt=alt)


def medians(trials: pd.DataFrame) -> None:
    """A table of each penalty's median errors and bounds, over the trials that did not diverge."""
    kept = trials[~trials["diverged"]]
    if kept.empty:
        return say("Every trial diverged, so there are no medians.")
    table(
        {
            "medians at $\\lambda$": f"{penalty:g}",
            "trials that finished": len(group),
            "training MSE": group["train_loss"].median(),
            "test MSE": group["large_test_loss"].median(),
            "product of norms": upper_bound(group["lipschitz"].median()),
            "$\\log_{10}V$": upper_bound(group["log_solution_bound"].median() / np.log(10)),
        }
        for penalty, group in kept.groupby("penalty")
    )


def in_words(found: Trend) -> str:
    """A slope with its interval, and the seeds that it rests on."""
    if found.seeds < 2:
        return "not measurable, as that takes two swept values and two seeds that never diverged"
    seeds = f"{found.seeds:,} seeds"
    if found.left_out:
        total = found.seeds + found.left_out
        seeds = f"only the {found.seeds:,} of {total:,} seeds that never diverged"
    return (
        f"{number(found.slope, 2)} (95% interval {number(found.low, 2)} to "
        f"{number(found.high, 2)}, {seeds})"
    )


def direction(found: Trend) -> str:
    """``rises``, ``falls``, ``shows no clear trend`` or ``cannot be judged``."""
    if found.seeds < 2:
        return "cannot be judged"
    words = {"replicates": "rises", "contradicted": "falls"}
    return words.get(found.verdict(rises=True), "shows no clear trend")


def why_untested(trials: pd.DataFrame) -> str:
    """Why these trials can test no claim about a trend, or an empty string if they can."""
    failed = int(trials["diverged"].sum())
    if failed == len(trials):
        return "Every trial diverged."
    if failed:
        return f"Of {len(trials):,} trials, {failed:,} diverged, so the rest are no fair sample."
    if (trials.filter(["epochs", "learning_rate"]) == 0).any(axis=None):
        return "The models were not trained."
    for column in (swept_column(trials), "seed"):
        if trials[column].nunique() < 2:
            return f"The sweep has only one {column}."
    return ""


def _accurate(trials: pd.DataFrame) -> bool:
    return bool((trials["solver_error"][~trials["diverged"]] <= SOLVER_TOLERANCE).all())


def report(trials: pd.DataFrame, filename: str) -> None:
    """Count the trials that diverged, check the solver's error, and offer the trials as CSV."""
    failed, kept = trials[trials["diverged"]], trials[~trials["diverged"]]
    if len(failed):
        count = f"{len(failed):,} of {len(trials):,} trials diverged"
        reason = f"The first: {failed['failure'].iloc[0]}"
        say(
            f"**{count}.** The CSV file keeps every trial. {reason}",
            notice=f"{count} in {filename}. {reason}",
        )
    if len(kept):
        opening = "In the others, the" if len(failed) else "No trial diverged. The"
        after = upper_bound(kept["solver_error"].max(), 2)
        errors = f"{after} at the final check"
        if (during := kept["training_solver_error"].max()) > 0:
            errors = f"{upper_bound(during, 2)} at the checks during training, and {errors}"
        check(_accurate(trials), f"{opening} solver's relative error was at most {errors}.")
    download(trials.drop(columns=["losses", "model"], errors="ignore"), filename)


def verdict(
    id: str, statement: str, trials: pd.DataFrame, found: Trend, *, rises: bool, evidence: str
) -> None:
    """Record the verdict on a figure. Any verdict passes, if the solves behind it were accurate.

    It is ``inconclusive``, and not marked as checked, where ``why_untested`` gives a reason.
    """
    untested = why_untested(trials)
    claim(
        id,
        statement,
        verdict="inconclusive" if untested else found.verdict(rises=rises),
        passed=_accurate(trials),
        evidence=evidence if found.seeds >= 2 or not untested else "",
        untested=untested,
    )
