"""Risk certificates for a reader's own model.

Start at ``curves``, ``maps`` or ``trajectories``. Each returns the ``Certificate`` of ``results``.
The bounds themselves are in ``betting`` for held-out rows, and in ``training_bounds`` and
``pac_bayes`` for a curve's training rows. They see a curve as one of the ``polygons``, and count
the capped ``losses``.

Names load on first use, so that the bounds which need only numbers do not load torch.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
