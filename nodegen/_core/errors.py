"""The errors that bad input and a failed build raise, everywhere in the package."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Input that nodegen refuses. The message is one line, naming the cause and the remedy."""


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
