"""What is measured of a network along its training."""

from collections.abc import Iterable
from typing import NamedTuple

import pandas as pd
import torch
from torch import Tensor

from nodegen.meanfield.network import Network


class Snapshot(NamedTuple):
    """A network, or a stack of them, at one time. The fields are those of ``Training``."""

    time: float
    network: Network
    loss: Tensor
    encoder_log_ratio: Tensor
    head_log_ratio: Tensor


def tabulate(start: Network, x: Tensor, snapshots: Iterable[Snapshot]) -> pd.DataFrame:
    """The table of ``Training.table``. It holds one snapshot at a time."""
    first, frames = start.gram(x).whole, []
    for time, network, loss, encoder_log_ratio, head_log_ratio in snapshots:
        gram = network.gram(x)
        moved = network.features(x)[..., -1, :, :] - x
        encoder = (network.encoder - start.encoder).square().sum(-1) @ start.encoder_mass
        head = (network.head - start.head).square().sum(-1) @ start.head_mass
        columns = {
            "alpha": network.alpha,
            "beta": network.beta,
            "time": torch.full_like(network.beta, time),
            "loss": loss,
            "least_eigenvalue": torch.linalg.eigvalsh(gram.whole)[..., 0],
            "head_eigenvalue": torch.linalg.eigvalsh(gram.head)[..., 0],
            "drift": (gram.whole - first).norm(dim=(-2, -1)) / first.norm(dim=(-2, -1)),
            "shift": moved.square().sum(-1).mean(-1).sqrt(),
            "distance": torch.maximum(encoder.amax(-1), head).sqrt(),
            "encoder_kl": (encoder_log_ratio @ start.encoder_mass).mean(-1),
            "head_kl": head_log_ratio @ start.head_mass,
        }
        values = torch.stack(list(columns.values()), dim=-1).reshape(-1, len(columns))
        frames.append(pd.DataFrame(values.cpu().numpy(), columns=list(columns)))
    rows = pd.concat(frames).rename_axis("run").reset_index()
    return rows.sort_values(["run", "time"], ignore_index=True)
