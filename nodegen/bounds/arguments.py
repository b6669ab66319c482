"""The range of every argument. An argument's name means the same in all the formulas."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any, ParamSpec, TypeVar

from nodegen.errors import InputError
from nodegen.settings.rules import Flag, Rule, Text, Whole

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Range(Rule):
    """The real numbers that pass a test. NaN passes none."""

    description: str
    allows: Callable[[float], bool]

    def convert(self, value: Any) -> float | None:
        if isinstance(value, bool) or not isinstance(value, Real):
            return None
        try:
            plain = float(value)
        except OverflowError:
            return None
        return plain if self.allows(plain) else None

    def __str__(self) -> str:
        return self.description


# A size may be infinite, because one formula's overflow is the next one's argument.
SIZE = Range("a number of at least 0", lambda value: value >= 0)
POSITIVE = Range("a finite number above 0", lambda value: 0 < value < math.inf)
COUNT = Whole(1, 1e60)

RULES: dict[str, Rule] = {
    **dict.fromkeys(
        (
            *("initial_norm", "weight_norm", "bias_norm", "weight_rate", "bias_rate", "drift"),
            *("lipschitz", "offset", "solution", "arc", "speed", "size", "anchor_norm"),
            *("sensitivity", "output_weight_norm", "output_bias_norm"),
            *("input_norm", "outcome_norm", "basis_size"),
        ),
        SIZE,
    ),
    **dict.fromkeys(
        ("activation_lipschitz", "basis_lipschitz", "loss_lipschitz", "loss_cap"), POSITIVE
    ),
    **dict.fromkeys(("radius", "margin"), POSITIVE),
    **dict.fromkeys(
        ("rows", "dimension", "layers", "blocks", "classes", "parameters", "time_cells", "basis"),
        COUNT,
    ),
    "horizon": Range("a finite number of at least 0", lambda value: 0 <= value < math.inf),
    "delta": Range("a number strictly between 0 and 1", lambda value: 0 < value < 1),
    "anchor": Text(("start", "mid")),
    "times": Text(("uniform", "any")),
    "monotone": Flag(),
}


def plain(rule: Rule, name: str, value: Any) -> Any:
    """``value`` as a plain value that follows ``rule``. A gradient is refused, not dropped."""
    if getattr(value, "requires_grad", False):
        raise InputError(
            f"{name} needs a gradient, but this bound is a plain number and would pass none on. "
            "To train against V, add nodegen.penalty(field, z0) to the loss. To get the number, "
            "call .detach() first."
        )
    return rule.checked(name, value)


def checked(formula: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Hold each keyword argument of ``formula`` to the rule of its name, as a plain value."""
    optional = {name for name, value in (formula.__kwdefaults__ or {}).items() if value is None}

    @functools.wraps(formula)
    def guarded(*positional: Arguments.args, **named: Arguments.kwargs) -> Result:
        for name, value in named.items():
            if name in RULES and not (value is None and name in optional):
                named[name] = plain(RULES[name], name, value)
        return formula(*positional, **named)

    return guarded
