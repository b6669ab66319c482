"""Where a table's columns lie, and how far they spread."""

import numpy as np


def spread(columns: np.ndarray) -> np.ndarray:
    """The distance from each column's median within which 95% of its values lie, or infinity."""
    reach = np.quantile(np.abs(columns - np.median(columns, axis=0)), 0.95, axis=0)
    # A column that is nearly always the same has no scale by which to call a value wild.
    return np.where(reach > 0, reach, np.inf)


def centre_and_scale(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and standard deviation. A constant column gets the scale 1."""
    varies = np.ptp(columns, axis=0) > 0
    scale = np.where(varies, columns.std(0), 0)
    return np.where(varies, columns.mean(0), columns[0]), np.where(scale > 0, scale, 1)
