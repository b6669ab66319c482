"""Parameters of the chapter on the paper's Figure 3."""

from collections.abc import Mapping
from typing import Any

from nodegen.settings import Settings
from nodegen.settings.experiments import (
    MOST_FRESH_SEEDS,
    PENALTIES,
    SHARED,
    check_chapter,
    check_total,
)


def _check(values: Mapping[str, Any]) -> None:
    check_chapter(values)
    fresh = min(10 * values["trials"], MOST_FRESH_SEEDS)
    check_total(len(values["penalties"]), fresh, values["epochs"])


SETTINGS = Settings(
    rules={"penalties": PENALTIES, **SHARED},
    paper={"control_trials": 20},
    seconds=(15, 15),
    joint_check=_check,
)
