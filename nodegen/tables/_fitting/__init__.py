"""Fits to a table that need no tuning. Each is the best of a few, on its training rows."""

from nodegen.tables._fitting.baselines import fit_line, fit_spline
from nodegen.tables._fitting.choice import Fit
from nodegen.tables._fitting.curves import fit_curve
from nodegen.tables._fitting.maps import fit_map

__all__ = ["Fit", "fit_curve", "fit_line", "fit_map", "fit_spline"]
