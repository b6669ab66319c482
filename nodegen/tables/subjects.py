"""Find subjects in a table that names none: sets of rows that are not independent.

This is a check, and no proof. It looks at the training rows alone, so that the bound from the
held-out rows stays true for independent rows, whatever it finds.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial import KDTree

from nodegen.errors import InputError
from nodegen.fitting.rivals import fit_robust_line
from nodegen.fitting.scaling import centre_and_scale
from nodegen.tables.agreement import label_means, means_are_rough, residuals_agree
from nodegen.tables.reading import Table
from nodegen.tables.splitting import fingerprints

#: An input with at most this many values is a factor, whose levels may have any effects.
#: Values that are not evenly spaced count as a factor only up to the second number.
FEW_LEVELS, FEW_UNEVEN_LEVELS = 12, 7
#: An unused column with more values than this is no usual covariate, such as a state or a week.
MANY_LEVELS = 60
#: Repeats matter if they hold this share of the rows.
REPEATED_SHARE = 0.1
#: Inputs tie beyond chance at this many times its rate, for measurements and for factors.
EXCESS_TIES, EXCESS_FACTOR_TIES = 1.1, 3
#: An input belongs to a subject if at most this share of its variance lies within subjects.
TIGHT = 0.1
#: The most inputs among which clusters are sought.
CLUSTER_ROWS = 2000
IDENTIFIER = re.compile(
    r"(?i:(?<![a-z])([ps]?id|subj\w*|patient\w*|participant\w*|person|individual|user|customer"
    r"|animal)(?![a-z]))|[a-z](Id|ID)\b"
)


@dataclass(frozen=True)
class Subjects:
    """A code for each row's subject, and what the rows of one share, in words."""

    codes: np.ndarray
    shared: str


def _dense(labels: np.ndarray) -> np.ndarray:
    return np.unique(labels, return_inverse=True)[1]


def _filled(codes: np.ndarray) -> np.ndarray:
    """A row with no code is a subject of its own."""
    return np.where(codes < 0, codes.max() + 1 + np.arange(len(codes)), codes)


def _repeats(codes: np.ndarray) -> bool:
    counts = np.bincount(codes)
    return len(counts) > 1 and counts[counts > 1].sum() >= REPEATED_SHARE * len(codes)


def _tie_rate(codes: np.ndarray) -> float:
    counts = np.bincount(codes)
    return float(counts @ (counts - 1)) / len(codes) ** 2


def _steps(values: np.ndarray) -> np.ndarray:
    """For each of the rising values, whether the next is one step of their finest spacing on."""
    gaps = np.diff(values)
    return gaps < 1.5 * gaps.min(initial=np.inf)


def _is_measured(column: np.ndarray) -> bool:
    values = np.unique(column)
    return len(values) > (FEW_LEVELS if _steps(values).all() else FEW_UNEVEN_LEVELS)


def _chance_tie_rate(column: np.ndarray) -> float:
    """Independent measurements are equal about as often as they are one step apart."""
    values, counts = np.unique(column, return_counts=True)
    pairs = (counts[1:] * counts[:-1]) @ _steps(values)
    return float(pairs) * len(values) / (len(values) - 1) / len(column) ** 2


def _input_columns(table: Table) -> list[tuple[str, np.ndarray]]:
    """Each input's name and values. A category is one column again, of its levels' numbers."""
    if table.times:
        return [("time", table.x[:, 0])]
    widths = [len(table.categories.get(name, "-")) for name in table.input_names]
    blocks = np.split(table.x, np.cumsum(widths)[:-1], axis=1)
    return [
        (name, block.argmax(axis=1) if name in table.categories else block[:, 0])
        for name, block in zip(table.input_names, blocks, strict=True)
    ]


class _Search:
    """The ways in which rows may share a subject, each tried on the training rows."""

    def __init__(self, table: Table, training: np.ndarray, residuals: np.ndarray) -> None:
        self.table, self.training, self.residuals = table, training, residuals
        self.x, self.y = table.x[training], table.y[training]
        self.inputs = _input_columns(table)
        self.measured = {
            name: column
            for name, column in self.inputs
            if name not in table.categories and _is_measured(column[training])
        }
        self.same_inputs = _dense(fingerprints(table.x.T))
        self.same_rows = _dense(fingerprints([self.same_inputs, *table.y.T]))

    def seen(self, labels: np.ndarray) -> np.ndarray:
        return _dense(labels[self.training])

    @cached_property
    def line_residuals(self) -> np.ndarray:
        return self.y - fit_robust_line(self.x, self.y)(self.x)

    def fixes(self, codes: np.ndarray, column: np.ndarray) -> bool:
        """Whether an input hardly varies within a code, other than as bands of it would."""
        values = column[self.training]
        within = values - label_means(codes, values[:, None])[codes, 0]
        changes = np.diff(codes[np.argsort(values, kind="stable")]) != 0
        in_bands = np.diff(np.sort(values))[~changes].sum() > np.ptp(values) / 2
        banded = in_bands and changes.sum() < 1.5 * codes.max()
        return within.var() <= TIGHT * values.var() and not banded

    def by_other_columns(self) -> Iterator[Subjects]:
        columns = self.table.other_columns
        for name in sorted(columns, key=lambda name: not IDENTIFIER.search(name)):
            labels = _filled(columns[name])
            if not _repeats(codes := self.seen(labels)):
                continue
            counts = np.bincount(codes)
            # Independent draws cannot fill many labels as evenly as a planned number of visits.
            planned = len(counts) > FEW_LEVELS and counts.var() < 0.6 * counts.mean()
            known = columns[name][self.training] >= 0
            agree = residuals_agree(_dense(codes[known]), self.residuals[known])
            if IDENTIFIER.search(name):
                found = agree or residuals_agree(codes, self.line_residuals)
            elif (counts > 1).sum() > FEW_LEVELS and any(
                self.fixes(codes, column) for column in self.measured.values()
            ):
                found = means_are_rough(codes, self.x, self.y)
            else:
                found = agree and (planned or (counts > 1).sum() > MANY_LEVELS)
            if found:
                yield Subjects(labels, f"a value of {name!r}")

    def by_close_inputs(self) -> Iterator[Subjects]:
        """Tight clusters of inputs, whose number hardly falls when their radius doubles."""
        if not self.measured:
            return
        places = np.column_stack([*self.measured.values()])
        places = places / centre_and_scale(places[self.training])[1]
        sample = np.unique(places[self.training[:CLUSTER_ROWS]], axis=0)
        if len(sample) <= FEW_LEVELS:
            return
        tree = linkage(sample, "single")
        radii = tree[:, 2]
        count, wider = (len(sample) - np.searchsorted(radii, k * radii, "right") for k in (1, 2))
        kept = np.where((count > FEW_UNEVEN_LEVELS) & (count < 0.6 * len(sample)), wider / count, 0)
        if kept.max() < 0.65:
            return
        radius = radii[kept.argmax()]
        clusters = fcluster(tree, radius, "distance")
        if np.bincount(clusters).max() > len(sample) / 4:
            return
        nearest = KDTree(sample).query(places, distance_upper_bound=2 * radius)[1]
        labels = _filled(np.r_[clusters, -1][nearest])
        codes = self.seen(labels)
        tight = all(self.fixes(codes, column) for column in self.measured.values())
        if tight and means_are_rough(codes, self.x, self.y):
            yield Subjects(labels, "nearly the same time" if self.table.times else "close inputs")

    def by_equal_inputs(self) -> Iterator[Subjects]:
        if not _repeats(codes := self.seen(self.same_inputs)):
            return
        chance = math.prod(
            _chance_tie_rate(column[self.training])
            if name in self.measured
            else _tie_rate(self.seen(column))
            for name, column in self.inputs
        )
        beyond_chance = _tie_rate(codes) > chance * (
            EXCESS_TIES if self.measured else EXCESS_FACTOR_TIES
        )
        one_category = any(
            name in self.table.categories and self.seen(column).max() == codes.max()
            for name, column in self.inputs
        )
        copies = self.seen(self.same_rows).max() == codes.max() and _is_measured(self.y[:, 0])
        suspect = beyond_chance or copies or (self.table.times and self.measured)
        if suspect and not one_category and means_are_rough(codes, self.x, self.y):
            yield Subjects(self.same_inputs, "a time" if self.table.times else "their inputs")

    def by_one_input(self) -> Iterator[Subjects]:
        """A subject keeps one input, such as its height, while the others change."""
        for name, column in self.measured.items() if len(self.inputs) > 1 else ():
            codes = self.seen(column)
            clumped = _tie_rate(codes) > 1.5 * _chance_tie_rate(column[self.training])
            uneven = not _steps(np.unique(column[self.training])).all()
            if clumped and uneven and _repeats(codes) and means_are_rough(codes, self.x, self.y):
                yield Subjects(_dense(column), f"a value of {name!r}")

    def by_copies(self) -> Iterator[Subjects]:
        """Equal rows, where rows with the same inputs and the next possible value are rare."""
        codes, cells = self.seen(self.same_rows), self.seen(self.same_inputs)
        _, first, counts = np.unique(codes, return_index=True, return_counts=True)
        repeated = (counts > 1).sum()
        if repeated < max(FEW_UNEVEN_LEVELS, REPEATED_SHARE * len(first)):
            return
        # Values that the inputs fix are left to the check on equal inputs.
        if len(first) == cells.max() + 1:
            return
        values, ranks = np.unique(self.y[first, 0], return_inverse=True)
        # Values that many inputs share, such as prices, are a list with nothing in between.
        listed = len(first) > 1.5 * len(values)
        keys = cells[first] * (len(values) + 1) + ranks
        beside = np.isin(keys + 1, keys) & (listed | np.r_[_steps(values), False][ranks])
        if _is_measured(values) and repeated > 3 * beside.sum() + FEW_UNEVEN_LEVELS:
            yield Subjects(self.same_rows, "all their inputs and values")

    def refuse_whole_copies(self) -> None:
        """Coarse values hide copies from the training rows. A question needs no such care."""
        counts = np.bincount(self.same_rows)
        copies = int(np.gcd.reduce(counts))
        if (len(counts) - 1) * math.log10(copies) > 4 and np.ptp(self.table.y, axis=0).any():
            raise InputError(
                f"Every row occurs a multiple of {copies} times, so the rows look like copies. "
                "Remove the copies, name the subjects with --group, or give --independent."
            )


def find_subjects(table: Table, training: np.ndarray, residuals: np.ndarray) -> Subjects | None:
    """The subjects that the training rows show, or None if they pass for independent.

    Args:
        table: All the rows.
        training: The indices of the training rows, in random order.
        residuals: What a fit leaves of those rows' values.

    Raises:
        InputError: The table is several copies of one, which the training rows do not show.
    """
    search = _Search(table, training, residuals)
    for way in (
        search.by_other_columns,
        search.by_close_inputs,
        search.by_one_input,
        search.by_equal_inputs,
        search.by_copies,
    ):
        for subjects in way():
            return subjects
    search.refuse_whole_copies()
    return None
