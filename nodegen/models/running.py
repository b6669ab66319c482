"""Running a reader's model without changing it, and without letting it draw random numbers."""

import pickle
import random
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from types import MethodType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_forward_pre_hook

from nodegen.errors import InputError


class UnsteadyModel(InputError):
    """The model is no function of its inputs: it draws random numbers, or remembers its calls."""


def module_of(model: Any) -> nn.Module | None:
    """The module that ``model`` is, or is a method of."""
    owner = model.__self__ if isinstance(model, MethodType) else model
    return owner if isinstance(owner, nn.Module) else None


def parts_of(model: Any) -> list[Any]:
    """The objects whose attributes a call of the model may change."""
    if (module := module_of(model)) is not None:
        return list(module.modules())
    owner = model.__self__ if isinstance(model, MethodType) else model
    return [owner] if hasattr(owner, "__dict__") and not isinstance(owner, type) else []


@contextmanager
def preserved(model: Any) -> Iterator[None]:
    """Undo what calls do to the model's attributes and tensors, such as counting themselves."""
    attributes = [vars(part) for part in parts_of(model)]
    held = [value for each in attributes for value in each.values()]
    dictionaries = [(d, dict(d)) for d in (*attributes, *held) if isinstance(d, dict)]
    lists = [(items, list(items)) for items in held if isinstance(items, list)]
    tensors = [
        (value, value.detach().clone())
        for _, entries in dictionaries
        for value in entries.values()
        if isinstance(value, Tensor) and value.layout == torch.strided and not value.is_inference()
    ]
    try:
        yield
    finally:
        for tensor, before in tensors:
            if not torch.equal(tensor, before):
                tensor.data = tensor.data.copy_(before) if tensor.shape == before.shape else before
        for dictionary, entries in dictionaries:
            dictionary.clear()
            dictionary.update(entries)
        for items, earlier in lists:
            items[:] = earlier


@contextmanager
def evaluation_mode(model: Any) -> Iterator[None]:
    """Put the model in evaluation mode for a while.

    A plain function may call modules that cannot be reached from outside. Each of those is
    switched as it is called.
    """
    switched = []

    def switch(module: Any, *_: Any) -> None:
        if isinstance(module, nn.Module) and module.training:
            switched.append(module)
            module.training = False

    try:
        for part in parts_of(model):
            switch(part)
        with register_module_forward_pre_hook(switch):
            yield
    finally:
        for module in switched:
            module.training = True


def counting_calls(count: Callable[[], None]) -> AbstractContextManager[Any]:
    """Call ``count`` before each call of a module. It can raise an error to stop a long solve."""
    return register_module_forward_pre_hook(lambda *_: count())


def _random_states(gpus: list[torch.device]) -> list[Any]:
    states = [torch.get_rng_state(), *map(torch.cuda.get_rng_state, gpus)]
    others = pickle.dumps(np.random.get_state(legacy=False)), random.getstate()
    return [*(state.numpy().tobytes() for state in states), *others]


@contextmanager
def no_random_draws(name: str, device: torch.device) -> Iterator[None]:
    """Raise UnsteadyModel if the random state of torch, NumPy or Python moves."""
    gpus = [device] if device.type == "cuda" else []
    with torch.random.fork_rng(gpus):
        before = _random_states(gpus)
        yield
        if _random_states(gpus) != before:
            raise UnsteadyModel(
                f"The {name} draws random numbers, even in evaluation mode. Turn its noise off, "
                "as with dropout(x, p, training=self.training), or draw it once, beforehand."
            )
