"""CUDA graphs for passes of many small kernels, whose launches would take most of the time."""

from collections.abc import Callable, Hashable
from typing import Any

import torch


class Graphs:
    """All the graphs of one stack. They share a pool of memory, and are freed only together.

    Freeing a graph spoils any capture that is under way, and takes cuBLAS's workspace from the
    graphs that remain. So none is dropped before ``close``, and none is left to the collector.
    """

    def __init__(self) -> None:
        self._pool: Any = None
        self._warm: set[Hashable] = set()
        self._graphs: dict[Hashable, torch.cuda.CUDAGraph] = {}

    def run(self, key: Hashable, one_pass: Callable[[], None]) -> None:
        """Run ``one_pass``: plainly at a key's first call, and as a graph from its second.

        The pass must read and write only tensors that outlive it, and never wait for the device.
        """
        if key not in self._warm:
            # cuBLAS sets itself up at its first product, which it cannot do during a capture.
            self._warm.add(key)
            return one_pass()
        if key not in self._graphs:
            self._pool = self._pool or torch.cuda.graph_pool_handle()
            self._graphs[key] = torch.cuda.CUDAGraph()
            # Autograd calls the backward pass from a thread of its own.
            with torch.cuda.graph(self._graphs[key], self._pool, capture_error_mode="thread_local"):
                one_pass()
        return self._graphs[key].replay()

    def close(self) -> None:
        """Free the graphs now, even if a traceback still holds their stack."""
        self._graphs.clear()
        self._pool = None
