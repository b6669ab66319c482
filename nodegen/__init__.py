"""Helpers for the nodegen book. Names load on first use, so importing this does not load torch."""

from nodegen.lazy import loader

_PACKAGES = ("bounds", "certificates", "circle", "display", "experiments", "meanfield", "tables")
_HOMES = {
    **{name: name for name in _PACKAGES},
    "BuildError": "errors",
    "InputError": "errors",
    "solution_bound": "bounds",
    "UnsupportedField": "lipschitz",
    "lipschitz_bound": "lipschitz",
    "penalty": "lipschitz",
    "risk_bound": "certificates",
    "certify_curve": "certificates",
    "certify_map": "certificates",
    "certify_trajectories": "certificates",
}
__all__ = [*_HOMES]
__getattr__ = loader(__name__, _HOMES)
__dir__ = __all__.copy
