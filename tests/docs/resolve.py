"""Print what is wrong with each line of standard input, which is a name or a signature."""

import dataclasses
import importlib
import inspect
import sys
from inspect import Parameter

POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)


def resolve(address):
    """What a reader gets who writes ``import nodegen`` and then this address."""
    found = importlib.import_module("nodegen")
    for name in address.split(".")[1:]:
        if isinstance(found, type) and name in declared_attributes(found):
            return None
        found = getattr(found, name)
    return found


def declared_attributes(kind):
    """The attributes that only a class's instances have."""
    if dataclasses.is_dataclass(kind):
        return {field.name for field in dataclasses.fields(kind)}
    return inspect.get_annotations(kind)


def forget_nodegen():
    for name in [name for name in sys.modules if name.split(".")[0] == "nodegen"]:
        del sys.modules[name]


def check_arguments(function, listed):
    """Raise TypeError unless every call that fits the listed arguments still means the same."""
    old = inspect.signature(eval(f"lambda {listed}: None")).parameters.values()
    now = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    by_name = {each.name: each for each in now}
    for place, each in enumerate(old):
        new = by_name.get(each.name)
        if new is None or new.kind not in (each.kind, Parameter.POSITIONAL_OR_KEYWORD):
            raise TypeError(f"no longer takes {each.name} as it did")
        if each.kind in POSITIONAL and now.index(new) != place:
            raise TypeError(f"takes {each.name} in another place")
    required = [each.name for each in old if each.default is each.empty and "*" not in str(each)]
    inspect.Signature(now).bind(**dict.fromkeys(required))


def report(lines, *, each_alone):
    for line in lines:
        address, bracket, listed = line.removesuffix(")").partition("(")
        if each_alone:
            forget_nodegen()
        try:
            found = resolve(address)
            if bracket:
                check_arguments(found, listed)
        except (AttributeError, ImportError, TypeError) as error:
            print(f"{address}: {error}")


if __name__ == "__main__":
    lines = sys.stdin.read().splitlines()
    # Names load lazily, so one might resolve only after another, or be hidden by a later import.
    first_of_each = {".".join(line.split("(")[0].split(".")[:3]): None for line in lines}
    report(first_of_each, each_alone=True)
    report(lines * 2, each_alone=False)
