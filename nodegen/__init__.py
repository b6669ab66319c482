"""Helpers for the nodegen book. Names load on first use, so importing this does not load torch."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
