"""From a table to a fit and its certificate.

Names load on first use, so that a bad file is refused before torch loads.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
