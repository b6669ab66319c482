"""The errors that bad input and a failed build raise, everywhere in the package."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Input that nodegen refuses. The message is one line, naming the cause and the remedy."""


class UnsupportedField(InputError):
    """The field does something that ``lipschitz_bound`` cannot bound. The message names it."""

    def __init__(self, operation: str, reason: str) -> None:
        super().__init__(operation, reason)
        self.operation = operation
        self.reason = reason

    def __str__(self) -> str:
        return f"No Lipschitz bound for the operation {self.operation!r}: {self.reason}."


class BuildError(RuntimeError):
    """A chapter or the site failed. The message names the chapter."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a name that is not among ``known``, with the nearest one."""
    names = list(known)
    if not names:
        return InputError(f"Unknown {kind} {name!r}: there are none.")
    (nearest,) = get_close_matches(name.lower(), names, n=1, cutoff=0)
    return InputError(
        f"Unknown {kind} {name!r}. Did you mean {nearest!r}? Choose from: {', '.join(names)}."
    )
