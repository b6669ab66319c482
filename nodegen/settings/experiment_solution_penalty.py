"""Parameters of the chapter on the paper's Figure 2."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

from nodegen.settings import Settings
from nodegen.settings.experiments import CIRCLE_FIELD, PENALTIES, SHARED, check_chapter, check_kept


def _check(values: Mapping[str, Any]) -> None:
    check_chapter(values)
    # The control on curves keeps its models, in double precision, to draw them.
    weights = sum(inputs * outputs for inputs, outputs in pairwise(CIRCLE_FIELD))
    curves = [(weights, values["rows"] + values["test_rows"], 8)] * len(values["penalties"])
    count = min(values["trials"], values["control_trials"])
    check_kept(curves, count, "Use fewer control_trials or rows.")


SETTINGS = Settings(
    rules={"penalties": PENALTIES, **SHARED},
    paper={"trials": 20, "control_trials": 10},
    seconds=(25, 50),
    joint_check=_check,
)
