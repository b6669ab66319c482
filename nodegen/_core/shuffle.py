"""A shuffle of the rows that follows neither their order nor their values' order."""

import hashlib

import numpy as np


def shuffled_rows(columns: np.ndarray, seed: int) -> np.ndarray:
    """The indices of the rows of an n by k array, in a random order.

    The rows are sorted first, so ``columns[shuffled_rows(columns, seed)]`` does not depend on the
    order that they came in. A shuffle fixed by ``seed`` alone would then pick the same quantiles
    from every sample. So the sorted rows seed the shuffle too, through a hash.
    """
    # Adding zero turns -0.0 into 0.0, and a stated byte order is the same on every processor.
    values = np.ascontiguousarray(np.asarray(columns, float) + 0.0, dtype=">f8")
    values[np.isnan(values)] = np.nan
    order = np.argsort(values.view(f"S{8 * values.shape[1]}")[:, 0], kind="stable")
    digest = hashlib.sha256(values[order].data).digest()
    return np.random.default_rng([seed, int.from_bytes(digest, "big")]).permutation(order)
