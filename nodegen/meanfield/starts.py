"""Networks at the start of training: the standard Gaussian of Assumption 2, as particles."""

import itertools
from dataclasses import replace

import numpy as np

from nodegen._core.errors import InputError
from nodegen._core.validation import SEED, Flag, Number, Whole
from nodegen.meanfield.data import DIMENSION
from nodegen.meanfield.network import Network, make_network

NETWORK_SIZE = Whole(1, 10**7)
MOST_PARAMETERS = 5 * 10**7
#: The Gaussian mass outside this ball is a few millionths.
GRID_RADIUS = 5.5


def _require_room(d: int, encoder_particles: int, head_particles: int) -> None:
    if encoder_particles * (2 * d + 1) + head_particles * (d + 2) > MOST_PARAMETERS:
        raise InputError(
            f"The network would have over {MOST_PARAMETERS:,} parameters. "
            "Use fewer particles or dimensions."
        )


def draw_network(
    d: int,
    *,
    depth: int,
    width: int,
    heads: int,
    alpha: float = 1.0,
    beta: float = 1.0,
    activation: str = "erf",
    seed: int = 0,
    paired: bool = True,
    device: str = "auto",
) -> Network:
    """A network of standard Gaussian particles, drawn afresh for each block.

    Args:
        d: The dimension of the inputs.
        depth: L, the number of residual blocks.
        width: M, the number of particles in each block.
        heads: K, the number of particles in the head.
        alpha: The scale of the residual blocks.
        beta: The scale of the output.
        activation: ``erf``, ``tanh`` or ``identity``.
        seed: The same seed gives the same particles on every device.
        paired: Make the second half of each layer a copy of the first, with u or a negated.
            Then z_L = x and f = 0 at the start, as in the limit; otherwise f is of order
            beta / sqrt(K).
        device: ``auto``, ``cpu`` or ``cuda``.
    """
    d, depth = DIMENSION.checked("d", d), NETWORK_SIZE.checked("depth", depth)
    width, heads = NETWORK_SIZE.checked("width", width), NETWORK_SIZE.checked("heads", heads)
    if Flag().checked("paired", paired) and (width % 2 or heads % 2):
        raise InputError(f"Pairs need an even width and heads, but these are {width} and {heads}.")
    _require_room(d, depth * width, heads)
    # A child stream, so that data drawn with the same seed are independent of the particles.
    (random,) = np.random.default_rng(SEED.checked("seed", seed)).spawn(1)

    def draw(layers: int, count: int, outputs: int) -> np.ndarray:
        drawn = random.standard_normal((layers, count // 2 if paired else count, outputs + d + 1))
        if not paired:
            return drawn
        return np.concatenate([drawn, drawn * np.repeat([-1, 1], [outputs, d + 1])], axis=1)

    head, encoder = draw(1, heads, 1)[0], draw(depth, width, d)
    return make_network(encoder, head, alpha=alpha, beta=beta, activation=activation, device=device)


def _signed(points: np.ndarray, masses: np.ndarray, outputs: int) -> tuple[np.ndarray, np.ndarray]:
    """Each point (w, b) behind each choice of ``outputs`` signs, with the masses shared out."""
    signs = np.array(list(itertools.product((1.0, -1.0), repeat=outputs)))
    particles = np.hstack([signs.repeat(len(points), axis=0), np.tile(points, (len(signs), 1))])
    return particles, np.tile(masses, len(signs)) / (len(signs) * masses.sum())


def quadrature_network(
    d: int,
    *,
    depth: int,
    spacing: float = 0.6,
    alpha: float = 1.0,
    beta: float = 1.0,
    activation: str = "erf",
    device: str = "auto",
) -> Network:
    """A network of particles on a grid, with Gaussian masses: nearly infinite width, no randomness.

    (w, b) runs over a grid with that ``spacing``, so ``d`` is 2 or 3. Each coordinate of u and a
    is ±1. That is exact for whatever is quadratic in them, as the start and the limit of large
    beta are. The other arguments are those of ``draw_network``.
    """
    d, depth = Whole(2, 3).checked("d", d), NETWORK_SIZE.checked("depth", depth)
    reach = int(GRID_RADIUS / Number(0.25, 2).checked("spacing", spacing))
    grid = spacing * (np.indices([2 * reach + 1] * (d + 1)).reshape(d + 1, -1).T - reach)
    points = grid[np.linalg.norm(grid, axis=1) <= GRID_RADIUS]
    _require_room(d, depth * 2**d * len(points), 2 * len(points))
    density = np.exp(-(points**2).sum(axis=1) / 2)
    (block, block_mass), (head, head_mass) = (_signed(points, density, k) for k in (d, 1))
    encoder = np.broadcast_to(block, (depth, *block.shape))
    even = make_network(encoder, head, alpha=alpha, beta=beta, activation=activation, device=device)
    placed = even.head.new_tensor
    return replace(even, encoder_mass=placed(block_mass), head_mass=placed(head_mass))
