"""Each chapter's parameters: what is allowed, and what the paper profile changes.

The quick profile is the notebook's own parameters cell. Nothing here loads torch, so that bad
input is refused at once.
"""

import argparse
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

from nodegen import tables
from nodegen._core.errors import InputError, unknown_name
from nodegen._core.validation import DELTA, DEVICE, SEED, Flag, Number, Rule, Several, Text, Whole
from nodegen.experiments import limits
from nodegen.tables import options

#: The most inputs of the mean-field chapter at d = 2, where they lie on a circle.
MOST_ON_A_CIRCLE = 32
#: The parameters of your_model that go to ``read_table``. With no file, no column is named.
READING: dict[str, Rule] = {
    "time": Text(),
    "inputs": options.ROLES["inputs"],
    "values": replace(options.ROLES["values"], fewest=0),
    "group": Text(),
    **{name: options.ANSWERS[name].rule for name in ("missing", "decimal", "date_order")},
}


@dataclass(frozen=True)
class Settings:
    """The parameters of one chapter."""

    rules: Mapping[str, Rule]
    #: The values in which the paper profile differs from the parameters cell.
    paper: Mapping[str, Any] = field(default_factory=dict)
    #: Rough run times under the quick and the paper profile, for estimates of the time left.
    seconds: tuple[float, float] = (30, 60)
    #: Raises InputError for values that are allowed singly but not together.
    joint_check: Callable[[Mapping[str, Any]], None] | None = None

    def checked(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """``values`` as plain Python values; raises InputError for the first bad one."""
        for name in values:
            if name not in self.rules:
                raise unknown_name("parameter", name, self.rules)
        allowed = {name: self.rules[name].checked(name, value) for name, value in values.items()}
        if self.joint_check:
            self.joint_check(allowed)
        return allowed


class _SmoothActivation(Text):
    """A choice of activations, whose refusal says why ReLU is not among them."""

    def __str__(self) -> str:
        return f"{super().__str__()}, as Assumption 3 asks for two bounded derivatives"


def _check_mean_field(values: Mapping[str, Any]) -> None:
    if values["M"] % 2 or values["K"] % 2:
        raise InputError("M and K must be even, as the particles start in pairs.")
    if values["K"] < 4 * values["n"]:
        raise InputError("K must be at least 4 n, or the Gram matrix is nearly singular. Raise K.")
    if values["d"] == 2 and values["n"] > MOST_ON_A_CIRCLE:
        raise InputError(
            f"At d = 2, n must be at most {MOST_ON_A_CIRCLE}, or the least eigenvalue is lost in "
            "rounding. Raise d, or lower n."
        )


def _check_experiment_solution_penalty(values: Mapping[str, Any]) -> None:
    limits.check_chapter(values)
    # The control on curves keeps its models, in double precision, to draw them.
    weights = sum(inputs * outputs for inputs, outputs in pairwise(limits.CIRCLE_FIELD))
    curves = [(weights, values["rows"] + values["test_rows"], 8)] * len(values["penalties"])
    count = min(values["trials"], values["control_trials"])
    limits.check_kept(curves, count, "Use fewer control_trials or rows.")


def _check_experiment_lipschitz_penalty(values: Mapping[str, Any]) -> None:
    limits.check_chapter(values)
    fresh = min(10 * values["trials"], limits.MOST_FRESH_SEEDS)
    limits.check_total(len(values["penalties"]), fresh, values["epochs"])


def reading_options(given: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords for ``read_table`` that the parameters of your_model set.

    ``reading`` holds further options as the command takes them, as that is how errors name them.
    """
    found = argparse.Namespace(**{name: given[name] for name in READING if given.get(name)})
    parser = argparse.ArgumentParser(add_help=False, exit_on_error=False, allow_abbrev=False)
    options.add_flags(parser)
    try:
        unknown = parser.parse_known_args(shlex.split(given.get("reading", "")), found)[1]
    except (argparse.ArgumentError, ValueError) as error:
        raise InputError(f"Correct the parameter reading: {error}.") from None
    if unknown:
        raise InputError(
            f"reading takes options for reading a file, such as --header 3, but has {unknown[0]!r}."
        )
    return vars(found)


def _check_your_model(given: Mapping[str, Any]) -> None:
    """Read the reader's file now, so that a bad one is refused before anything is trained."""
    chosen = reading_options(given)
    if not given.get("file"):
        if named := [name for name in chosen if chosen[name] != "auto"]:
            raise InputError(f"{named[0]} says how to read a file. Set file too.")
        return
    if given["file"] == "-":
        raise InputError("A chapter cannot read standard input. Set file to a path.")
    if given.get("group") and given.get("independent"):
        raise InputError("Rows in groups are not independent. Set group or independent.")
    chosen.setdefault("values", [])
    tables.read_table(given["file"], **chosen)


#: The settings of each chapter, under its notebook's name.
SETTINGS = {
    "index": Settings(
        rules={"seed": SEED, "sizes": Several(Whole(20, 1_000_000), fewest=0, most=10)},
        seconds=(15, 15),
    ),
    "preliminaries": Settings(
        rules={
            "seed": SEED,
            "points": Whole(5, 150),
            "rows": Whole(10, 5000),
            "draws": Whole(500, 20_000),
            "delta": DELTA,
            "epochs": Whole(1, 100),
        },
        paper={"draws": 10_000, "epochs": 25},
        seconds=(15, 20),
    ),
    "main_theorem": Settings(
        rules={
            "seed": SEED,
            "fields": Whole(1, 500),
            "draws": Whole(20, 2000),
            # Below 250 rows the printed theorem makes no claim about the noisy circle.
            "rows": Whole(250, 1_000_000),
            "width": Whole(2, 500),
            "delta": DELTA,
        },
        paper={"fields": 100, "draws": 1000},
        seconds=(25, 35),
    ),
    "resnet_corollary": Settings(
        rules={
            "seed": SEED,
            "depths": Several(Whole(1, 1024), fewest=2, most=12),
            "widths": Several(Whole(2, 32), fewest=2, most=8),
            "rows": Whole(50, 5000),
            "noise": Number(0, 1),
            "epochs": Whole(5, 500),
            "trials": Whole(2, 100),
            "delta": DELTA,
        },
        paper={"trials": 20},
        seconds=(15, 50),
    ),
    "mean_field": Settings(
        rules={
            "n": Whole(2, 128),
            "d": Whole(2, 50),
            "L": Whole(1, 64),
            "M": Whole(2, 1024),
            "K": Whole(64, 32_768),
            "alpha": Number(0.1, 10),
            "beta": Number(0.5, 1000),
            "activation": _SmoothActivation(("erf", "tanh")),
            "seed": SEED,
            "sizes": Several(Whole(8, 1024), fewest=2, most=10),
            "repeats": Whole(3, 100),
            "device": DEVICE,
        },
        paper={"K": 2048, "M": 64, "sizes": [16, 32, 64, 128, 256], "repeats": 10},
        seconds=(35, 90),
        joint_check=_check_mean_field,
    ),
    "experiment_width": Settings(
        rules={"widths": limits.WIDTHS, **limits.SHARED},
        paper={"widths": list(range(100, 1000, 100)), "trials": 10, "control_trials": 5},
        seconds=(30, 300),
        joint_check=limits.check_chapter,
    ),
    "experiment_solution_penalty": Settings(
        rules={"penalties": limits.PENALTIES, **limits.SHARED},
        paper={"trials": 20, "control_trials": 10},
        seconds=(25, 50),
        joint_check=_check_experiment_solution_penalty,
    ),
    "experiment_lipschitz_penalty": Settings(
        rules={"penalties": limits.PENALTIES, **limits.SHARED},
        paper={"control_trials": 20},
        seconds=(15, 15),
        joint_check=_check_experiment_lipschitz_penalty,
    ),
    "tighter_bounds": Settings(
        rules={
            "seed": SEED,
            "rows": Whole(100, 200_000),
            "sizes": Several(Whole(100, 200_000), 1, 12),
            "width": Whole(8, 300),
            "noise": Number(0.05, 2),
            "delta": DELTA,
            "repeats": Whole(10, 2000),
        },
        paper={"sizes": [100, 300, 1000, 6000, 20_000, 60_000, 200_000], "repeats": 400},
        seconds=(30, 100),
    ),
    "your_model": Settings(
        rules={
            "seed": SEED,
            "rows": Whole(100, 5000),
            "epochs": Whole(1, 1000),
            "delta": DELTA,
            "file": Text(),
            "independent": Flag(),
            "reading": Text(),
            **READING,
        },
        paper={"rows": 2000, "epochs": 200},
        seconds=(30, 45),
        joint_check=_check_your_model,
    ),
}
