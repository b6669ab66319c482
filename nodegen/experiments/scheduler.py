"""Reach a Dask scheduler, or say in one line why that failed."""

from typing import TYPE_CHECKING

from nodegen._core.errors import InputError

if TYPE_CHECKING:
    from distributed import Client

CONNECT_SECONDS, FIRST_WORKER_SECONDS = 3, 30


def connect(address: str) -> "Client":
    """A client of the scheduler at ``address``, once that has a worker."""
    try:
        from distributed import Client
    except ImportError:
        raise InputError(
            "A scheduler needs Dask, which is not installed. Run: pip install distributed"
        ) from None
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError):
        raise InputError(
            f"No Dask scheduler answers at {address!r}. Start one with 'dask scheduler' and give "
            "the address that it prints, such as tcp://127.0.0.1:8786."
        ) from None
    try:
        client.wait_for_workers(1, timeout=FIRST_WORKER_SECONDS)
    except TimeoutError:
        client.close()
        raise InputError(
            f"The Dask scheduler at {address!r} has no workers. Start some with 'dask worker'."
        ) from None
    return client


def check_scheduler(address: str) -> None:
    """Raise InputError unless a Dask scheduler with a worker answers at ``address``."""
    connect(address).close()
