"""A model as a predictor that sees one row at a time.

A batched adaptive solver picks its steps from all rows, and batch statistics mix rows. Either
makes the losses dependent. So the model only ever gets a batch of one row. Where it has no
branch that depends on the values, torch's vmap runs many such calls at once.
"""

import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn.modules.module import register_module_forward_pre_hook
from torch.overrides import TorchFunctionMode

from nodegen._core.arrays import as_rows, squeezed, unwrapped
from nodegen._core.errors import InputError
from nodegen._core.progress import ProgressCallback
from nodegen.certificates import _inputs
from nodegen.certificates._models.door import Fingerprint, Model, agree, copies, one_line, take_in

ROWS_AT_ONCE = 1_024
#: The most rows for a model that must be run on each in turn.
MOST_SINGLE_ROWS = 100_000
#: The most calls of modules for one row. torchdiffeq makes at least one for each evaluation.
MOST_CALLS = 100_000
#: The copy is compared with the original on this many rows, before the run and after it.
PROBES = 6
PREDICTION = "Return only the prediction, as in lambda x: model(x)[1][-1] for (times, path)."


class _BuffersForEachRow(TorchFunctionMode):
    """Solvers write their states into ``torch.empty``. Under vmap, each row needs its own."""

    def __init__(self, row: Tensor) -> None:
        super().__init__()
        self.row = row

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        made = func(*args, **(kwargs or {}))
        if func is not torch.empty:
            return made
        return self.row.new_empty(made.shape, dtype=made.dtype, device=made.device)


def _call(model: Model, function: Callable[[Tensor], Any], x: np.ndarray, row: int) -> Any:
    calls = iter(range(MOST_CALLS))

    def count(*_: Any) -> None:
        if next(calls, None) is None:
            raise InputError(
                f"On row {row:,} the model made over {MOST_CALLS:,} calls of its modules, so its "
                "field is too stiff. Train it again with smaller weights, or use fixed steps."
            )

    with register_module_forward_pre_hook(count):
        return function(model.tensor(x))


def _alone(x: np.ndarray, shape: tuple[int, ...], index: int, model: Model) -> np.ndarray:
    """The flat prediction for one row. ``shape`` is that of a row of y."""
    found = _call(model, model.function, x[index : index + 1], index)
    several = isinstance(found, tuple | list) and len(found) > 1
    if several and any(map(pd.api.types.is_list_like, unwrapped(found))):
        kind = type(found).__name__
        raise InputError(f"The model returns a {kind} of {len(found)} items. {PREDICTION}")
    values = model.real(found, PREDICTION)
    if squeezed(values.shape) != squeezed(shape):
        remedy = (
            "If that is a whole trajectory, return its last state."
            if values.size > math.prod(shape)
            else "Transpose, reshape or select from y, so that they match."
        )
        raise InputError(
            f"For one row, model(x) must give y's shape, {(1, *shape)}, but gives "
            f"{values.shape}. {remedy}"
        )
    return values.ravel()


@dataclass(frozen=True)
class RowwisePredictor:
    """``model`` on each row alone."""

    model: Model
    #: The shapes of a row of x and of y, and x's column names if it had any.
    x_shape: tuple[int, ...]
    y_shape: tuple[int, ...]
    names: pd.Index | None
    fingerprint: Fingerprint

    def _together(self, x: np.ndarray) -> np.ndarray | None:
        """The predictions through vmap, or None if that fails, or differs from a row alone."""

        def one(row: Tensor) -> Any:
            with _BuffersForEachRow(row):
                return self.model.function(row[None])

        # vmap warns of operations that it runs in a loop, which is no concern of the reader's.
        with warnings.catch_warnings(action="ignore"):
            try:
                found = self.model.real(_call(self.model, torch.func.vmap(one), x, 0), "")
                found = found.reshape(len(x), math.prod(self.y_shape))
                last = _alone(x, self.y_shape, len(x) - 1, self.model)
            except Exception:
                return None
        # The known outputs give each coordinate a scale.
        known = self.fingerprint.expected
        same = agree([last, *known], [found[-1], *known], self.model.rounding)
        return found if same else None

    def _one_row(self, x: np.ndarray, index: int) -> np.ndarray:
        try:
            return _alone(x, self.y_shape, index, self.model)
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"The model failed on row {index:,} ({one_line(error)}). Check that row. If the "
                "solution blows up or is stiff, train the model again with smaller weights."
            ) from error

    def _blocks(self, x: np.ndarray) -> Iterator[np.ndarray]:
        done = 0
        while done < len(x) and (found := self._together(x[done:][:ROWS_AT_ONCE])) is not None:
            yield found
            done += len(found)
        if len(x) - done > MOST_SINGLE_ROWS:
            raise InputError(
                f"This model must be run on one row at a time, for at most {MOST_SINGLE_ROWS:,} "
                "rows. Use a random subset, or a fixed-step solver."
            )
        for index in range(done, len(x)):
            yield self._one_row(x, index)[None]

    def run(self, x: np.ndarray, progress: ProgressCallback | None = None) -> np.ndarray:
        """The predictions for checked rows."""
        predictions, done = np.empty((len(x), math.prod(self.y_shape))), 0
        with self.model.running():
            for block in self._blocks(x):
                if (bad := ~np.isfinite(block).all(1)).any():
                    row = done + int(bad.argmax())
                    cause = "holds" if not np.isfinite(x[row]).all() else "does not hold"
                    raise InputError(
                        f"The model's output for row {row:,} holds NaN or infinity, and that row "
                        f"of x {cause} such a value. Repair the row, or the model."
                    )
                predictions[done : done + len(block)] = block
                done += len(block)
                if progress:
                    progress(done / len(x))
        return predictions

    def __call__(self, x: Any) -> np.ndarray:
        rows = as_rows("x", _inputs.by_name(x, self.names), finite=False)
        if rows.shape[1:] != self.x_shape:
            raise InputError(f"x must have rows of shape {self.x_shape}, but is {rows.shape}.")
        self.fingerprint.check_unchanged(self.model)
        takes_fractions = self.model.dtype.is_floating_point
        if takes_fractions or np.array_equal(unwrapped(self.model.tensor(rows)), rows):
            return self.run(rows)
        # Where the model treats whole numbers like any others, it may be given any.
        floating = replace(self, model=replace(self.model, dtype=torch.float64))
        if not self.fingerprint.matches(floating.model):
            raise InputError(
                f"x must hold whole numbers that fit {self.model.precision}, like the held-out x."
            )
        return floating.run(rows)


def rowwise(model: Any, given: Any, x: np.ndarray, y_shape: tuple[int, ...]) -> RowwisePredictor:
    """A checked copy of ``model``. ``given`` is ``x`` as the caller passed it."""
    some = x[np.unique(np.linspace(0, len(x) - 1, PROBES).astype(int))]
    probes = [partial(_alone, some, y_shape, index) for index in range(len(some))]
    usage = f"model(x) must take one tensor of shape {x[:1].shape}, a batch of one row"
    whole = np.array_equal(x[0], x[0].round()) and np.array_equal(x, x.round())
    original = take_in("model", model, partial(_alone, x, y_shape, 0), usage, given, whole=whole)
    twin = next(copies(original, probes))
    names = given.columns if isinstance(given, pd.DataFrame) else None
    return RowwisePredictor(twin, x.shape[1:], y_shape, names, Fingerprint(twin, probes))
