"""Risk certificates for a trained curve or map.

Names load on first use, so that the bounds which need only numbers do not load torch.
"""

from nodegen.lazy import loader

_HOMES = {
    "risk_bound": "betting",
    "kl_bound": "betting",
    "capped_losses": "losses",
    "certify_curve": "curves",
    "certify_map": "maps",
    "certify_trajectories": "trajectories",
    "Ladder": "ladder",
    "Polygon": "polygons",
    "Bound": "results",
    "Certificate": "results",
}
__all__ = [*_HOMES]
__getattr__ = loader(__name__, _HOMES)
__dir__ = __all__.copy
