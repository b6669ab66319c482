"""The true quantities against which the theory chapters hold the bounds. None needs torch."""

from nodegen.measurements.covers import greedy_packing, smallest_cover
from nodegen.measurements.fields import DriftingField, arc_so_far, flow, random_field
from nodegen.measurements.resnets import resnet_trials

__all__ = [
    "DriftingField",
    "arc_so_far",
    "flow",
    "greedy_packing",
    "random_field",
    "resnet_trials",
    "smallest_cover",
]
