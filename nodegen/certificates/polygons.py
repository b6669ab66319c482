"""Curves that are straight between nodes, so that their length and distance are exact."""

from dataclasses import dataclass

import numpy as np

from nodegen._core.losses import lengths


@dataclass(frozen=True)
class Polygon:
    """A curve on [0, 1] through ``points[k]`` at ``nodes[k]``, straight in between."""

    nodes: np.ndarray
    points: np.ndarray

    def cells(self, places: np.ndarray) -> np.ndarray:
        """For each place, the k of the cell from ``nodes[k]`` to ``nodes[k + 1]`` that holds it."""
        return np.searchsorted(self.nodes[1:-1], places, side="right")

    def __call__(self, places: np.ndarray) -> np.ndarray:
        cell = self.cells(places)
        share = (places - self.nodes[cell]) / np.diff(self.nodes)[cell]
        values = np.diff(self.points, axis=0)[cell]
        values *= share[:, None]
        values += self.points[cell]
        return values

    @property
    def arc_length(self) -> float:
        return float(lengths(np.diff(self.points, axis=0)).sum())

    @property
    def top_speed(self) -> float:
        return float((lengths(np.diff(self.points, axis=0)) / np.diff(self.nodes)).max())

    def gaps(self, other: "Polygon") -> np.ndarray:
        """The largest distance on each cell, which is reached at a node of one of the two."""
        nodes = np.union1d(self.nodes, other.nodes)
        distances, own = lengths(self(nodes) - other(nodes)), np.searchsorted(nodes, self.nodes)
        return np.maximum(np.maximum.reduceat(distances, own[:-1]), distances[own[1:]])

    def distance(self, other: "Polygon") -> float:
        """The largest distance at any one place."""
        return float(self.gaps(other).max())
