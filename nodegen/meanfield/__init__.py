"""The scaled deep ResNet of the mean-field poster: the network, its limit, its flow, its kernel.

Here L is the depth and M the width. Training time is T = beta^2 t / n. Networks hold float64
tensors and can be stacked into runs that train together; the limit kernel works in NumPy. Inputs
and activations outside the poster's assumptions raise ``InputError``, naming the assumption.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
