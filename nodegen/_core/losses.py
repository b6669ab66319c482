"""The capped distance, which is the loss in the certificates and in the measured risks."""

import numpy as np


def lengths(vectors: np.ndarray) -> np.ndarray:
    """The Euclidean length of each row; infinite if its square overflows."""
    return np.sqrt(np.einsum("ij,ij->i", vectors, vectors))


def capped(errors: np.ndarray, cap: float) -> np.ndarray:
    """The loss of each error: ``min(error, cap)``. An error that is NaN has the largest loss."""
    return np.fmin(errors, cap)


def capped_losses(y: np.ndarray, predictions: np.ndarray, cap: float) -> np.ndarray:
    """``min(|y - prediction|, cap)`` for each row of the n by d array ``y``."""
    return capped(lengths(y - predictions), cap)
