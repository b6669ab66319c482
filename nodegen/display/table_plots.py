"""The panels that show a table's fit, its residuals and its bounds."""

import re
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from nodegen._core.formatting import number, upper_bound
from nodegen.display import COLOURS, panel
from nodegen.tables.result import TableCertificate

MOST_POINTS = 5_000
CURVE_POINTS = 10_000
LONGEST_LABEL = 40


def _label(name: str) -> str:
    """A column's name as literal text. Matplotlib reads dollars as maths."""
    short = name if len(name) <= LONGEST_LABEL else f"{name[:LONGEST_LABEL]}…"
    return re.sub(r"[\s\x00-\x1f]", " ", short).replace("$", r"\$")


def _panel(result: TableCertificate, column: int, ylabel: str) -> tuple[Axes, np.ndarray]:
    """Axes, and each row's place along them: its time, or for a map its prediction."""
    table = result.table
    if not table.times:
        name = _label(table.value_names[column])
        return panel(f"predicted {name}", ylabel), result.predictions[:, column]
    axes = panel(_label(table.input_names[0]), ylabel)
    if isinstance(table.times.origin, np.datetime64):
        axes.xaxis.set_major_locator(ticks := AutoDateLocator(minticks=3, maxticks=7))
        axes.xaxis.set_major_formatter(ConciseDateFormatter(ticks))
        # A margin past the year 9999 has no date.
        axes.set_xmargin(0)
    return axes, table.times.restored(table.x[:, 0])


def _scatter(axes: Axes, result: TableCertificate, x: np.ndarray, y: np.ndarray) -> None:
    shown = np.random.default_rng(0).permutation(len(x))[:MOST_POINTS]
    size = float(np.clip(100 / np.sqrt(len(shown)), 2, 7))
    kinds = ("training", "grey", result.training), ("held out", "blue", result.held_out)
    for name, colour, members in kinds:
        rows = shown[members[shown]]
        axes.plot(x[rows], y[rows], ".", color=COLOURS[colour], markersize=size, label=name)


def _legend_above(axes: Axes) -> Axes:
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, columnspacing=1)
    return axes


def fit_panel(result: TableCertificate, column: int = 0) -> Axes:
    """One value column with the fitted curve or, for a map, against its predictions."""
    table = result.table
    axes, x = _panel(result, column, _label(table.value_names[column]))
    _scatter(axes, result, x, table.y[:, column])
    if table.times:
        shares = np.linspace(0, 1, CURVE_POINTS)
        # Even steps alone would skip a cluster of times.
        grid = np.union1d(shares * table.x.max(), np.quantile(table.x, shares))
        line = table.times.restored(grid), result.fit.predict(grid[:, None])[:, column]
    else:
        line = np.sort(x), np.sort(x)
    label = result.fit.names[column] if table.times else "no error"
    axes.plot(*line, color=COLOURS["red"], linewidth=0.9, label=label)
    return _legend_above(axes)


def residual_panel(result: TableCertificate, column: int = 0) -> Axes:
    """What the fit leaves of one value column."""
    axes, x = _panel(result, column, "value − prediction")
    _scatter(axes, result, x, (result.table.y - result.predictions)[:, column])
    axes.axhline(0, color=COLOURS["red"], linewidth=0.9)
    return _legend_above(axes)


def bounds_panel(result: TableCertificate) -> Axes:
    """The bounds as bars, between the measured loss and the best constant's."""
    found = result.certificate
    bars: list[tuple[str, Any, str]] = [
        ("held-out loss", found.empirical_risk, "grey"),
        *(
            (f"{bound.name.removeprefix('held-out ')} bound", bound.value, colour)
            for bound, colour in zip(found.bounds[::-1], ("blue", "sky"), strict=True)
        ),
        ("best constant", found.baseline_risk, "grey"),
    ]
    names, values, colours = zip(*bars, strict=True)
    axes = panel(f"mean loss, capped at {found.loss_cap:.15g}", "", height=2.4)
    drawn = axes.barh(names, values, color=[COLOURS[colour] for colour in colours])
    labels = [(upper_bound if "bound" in name else number)(value) for name, value, _ in bars]
    axes.bar_label(drawn, labels, padding=3)
    axes.margins(x=0.25)
    axes.invert_yaxis()
    axes.grid(False, axis="y")
    return axes
