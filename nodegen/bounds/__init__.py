"""The bounds in closed form: pure functions of plain numbers, with no torch.

Names that start with ``printed_`` follow the paper and are for comparison only. The others are the
book's repairs. Arguments go by keyword, and a name means the same everywhere: ``rows`` is n,
``dimension`` d, ``horizon`` L, ``initial_norm`` r, ``lipschitz`` L_f, ``offset`` c, ``solution`` V,
``speed`` S, ``size`` b, ``loss_lipschitz`` mu and ``loss_cap`` M. A result that overflows is
infinite, never NaN. An argument outside a formula's range raises ``InputError``.
"""

from nodegen.bounds.curves import (
    arc_slack,
    confidence_term,
    dudley_complexity,
    dudley_slack,
    kappa,
    speed_cover_bits,
    speed_slack,
    variation_cover_bits,
)
from nodegen.bounds.grid import GRID, round_up
from nodegen.bounds.maps import map_sensitivity, map_slack
from nodegen.bounds.printed import (
    printed_cover_bits,
    printed_margin_slack,
    printed_marion_ode_slack,
    printed_marion_resnet_slack,
    printed_rademacher,
    printed_slack,
    printed_solution_bound,
)
from nodegen.bounds.rows import rows_needed
from nodegen.bounds.solutions import (
    FieldConstants,
    Growth,
    field_constants,
    growth,
    log_solution_bound,
    resnet_arc,
    shared_constants,
    solution_bound,
)

__all__ = [
    "GRID",
    "FieldConstants",
    "Growth",
    "arc_slack",
    "confidence_term",
    "dudley_complexity",
    "dudley_slack",
    "field_constants",
    "growth",
    "kappa",
    "log_solution_bound",
    "map_sensitivity",
    "map_slack",
    "printed_cover_bits",
    "printed_margin_slack",
    "printed_marion_ode_slack",
    "printed_marion_resnet_slack",
    "printed_rademacher",
    "printed_slack",
    "printed_solution_bound",
    "resnet_arc",
    "round_up",
    "rows_needed",
    "shared_constants",
    "solution_bound",
    "speed_cover_bits",
    "speed_slack",
    "variation_cover_bits",
]
