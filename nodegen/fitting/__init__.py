"""Fits to a table that need no tuning. Each is the best of a few, on its training rows."""

from nodegen.fitting.choice import Fit
from nodegen.fitting.curves import fit_curve
from nodegen.fitting.maps import fit_map
from nodegen.fitting.rivals import fit_line, fit_spline

__all__ = ["Fit", "fit_curve", "fit_line", "fit_map", "fit_spline"]
