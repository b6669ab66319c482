"""The error for a field that has no Lipschitz bound here."""

from nodegen._core.errors import InputError


class UnsupportedField(InputError):
    """The field does something that ``lipschitz_bound`` cannot bound. The message names it."""

    def __init__(self, operation: str, reason: str) -> None:
        super().__init__(operation, reason)
        self.operation = operation
        self.reason = reason

    def __str__(self) -> str:
        return f"No Lipschitz bound for the operation {self.operation!r}: {self.reason}."
