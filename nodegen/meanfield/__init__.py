"""The scaled deep ResNet of the mean-field poster: the network, its limit, its flow, its kernel.

Here L is the depth and M the width. Training time is T = beta^2 t / n. Networks hold float64
tensors and can be stacked into runs that train together; the limit kernel works in NumPy. Inputs
and activations outside the poster's assumptions raise ``InputError``, naming the assumption.
"""

from nodegen.meanfield.activations import Activation, activation_named
from nodegen.meanfield.data import circle, from_sphere, sphere, spirals, spread, to_sphere
from nodegen.meanfield.kernel import initial_gram, kl_limits, lazy_prediction
from nodegen.meanfield.limit import limit_features
from nodegen.meanfield.network import Gram, Network, make_network, stack
from nodegen.meanfield.risk import risk_slope, risk_sweep, teacher, zero_one_risk
from nodegen.meanfield.spectrum import EigenvalueBounds, eigenvalue_bounds, least_eigenvalue
from nodegen.meanfield.starts import draw_network, quadrature_network
from nodegen.meanfield.training import Training, beta_sweep, train, velocity

__all__ = [
    "Activation",
    "EigenvalueBounds",
    "Gram",
    "Network",
    "Training",
    "activation_named",
    "beta_sweep",
    "circle",
    "draw_network",
    "eigenvalue_bounds",
    "from_sphere",
    "initial_gram",
    "kl_limits",
    "lazy_prediction",
    "least_eigenvalue",
    "limit_features",
    "make_network",
    "quadrature_network",
    "risk_slope",
    "risk_sweep",
    "sphere",
    "spirals",
    "spread",
    "stack",
    "teacher",
    "to_sphere",
    "train",
    "velocity",
    "zero_one_risk",
]
