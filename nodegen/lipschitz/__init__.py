"""Sound bounds on a field's Lipschitz constant and offset, from what its ``forward`` computes."""

from nodegen.lipschitz.constants import field_bounds, lipschitz_bound, offset_bound
from nodegen.lipschitz.penalties import penalty
from nodegen.lipschitz.refusal import UnsupportedField

__all__ = ["UnsupportedField", "field_bounds", "lipschitz_bound", "offset_bound", "penalty"]
