"""Risk certificates for a trained curve or map.

Names load on first use, so that the bounds which need only numbers do not load torch.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
