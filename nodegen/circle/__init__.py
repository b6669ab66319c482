"""The paper's noisy circle, and the ladder of bounds for a neural ODE that is fitted to it."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
