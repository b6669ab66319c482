"""From a table to a fit and its certificate.

Names load on first use, so that a bad file is refused before torch loads.
"""

from nodegen.lazy import loader

_HOMES = {
    "Table": "table",
    "read_table": "reading",
    "TableCertificate": "result",
    "certify_table": "study",
}
__all__ = [*_HOMES]
__getattr__ = loader(__name__, _HOMES)
__dir__ = __all__.copy
