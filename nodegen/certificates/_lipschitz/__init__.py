"""Sound bounds on a field's Lipschitz constant and offset, from what its ``forward`` computes."""

from nodegen.certificates._lipschitz.constants import field_bounds, lipschitz_bound, offset_bound
from nodegen.certificates._lipschitz.penalties import penalty
from nodegen.certificates._lipschitz.refusal import UnsupportedField

__all__ = ["UnsupportedField", "field_bounds", "lipschitz_bound", "offset_bound", "penalty"]
