"""A trajectory is one unit, and its loss is that of the closed-form solution."""

import numpy as np
import pytest
import torch
from scipy.interpolate import interp1d
from torchdiffeq import odeint

from nodegen import InputError, certify_trajectories, risk_bound

RNG = np.random.default_rng(0)
Z0, T = RNG.normal(size=(12, 2)), np.array([0.5, 1, 1, 1.5, 2.5])
EXACT = Z0 * np.exp(0.5 - T)[:, None, None]
Y = EXACT + 0.5 * RNG.normal(size=EXACT.shape)


def certify(field=lambda t, z: -z, z0=Z0, t=T, y=Y, **options):
    return certify_trajectories(field, z0, t, y, loss_cap=1, **options)


@pytest.mark.parametrize("over_time", ["mean", "max", "last"])
def test_each_trajectory_gives_one_loss(over_time):
    errors = np.minimum(np.linalg.norm(Y - EXACT, axis=2), 1)
    losses = {"mean": errors.mean(0), "max": errors.max(0), "last": errors[-1]}[over_time]
    found = certify(over_time=over_time)
    assert found.empirical_risk == pytest.approx(losses.mean())
    assert found.risk_bound == pytest.approx(risk_bound(losses, cap=1))
    assert "a new trajectory" in found.guarantee
    assert found.predict(Z0, T) == pytest.approx(EXACT, abs=1e-6)


def test_each_series_may_have_its_own_times_in_either_direction():
    t = [k + (-1) ** k * np.linspace(0, 1, 3 + k) for k in range(len(Z0))]
    y = [start * np.exp(times[0] - times)[:, None] for start, times in zip(Z0, t, strict=True)]
    found = certify(t=t, y=y)
    assert found.empirical_risk < 1e-6
    assert found.predict(Z0, t)[3] == pytest.approx(y[3], rel=1e-5)


def test_no_trajectory_steers_the_solver_of_another():
    def field(t, z):
        return -(z**3)

    solver, t = {"rtol": 0.1, "atol": 0.1}, torch.tensor([0, 3.0]).double()
    alone = torch.cat([odeint(field, z[None], t, **solver) for z in torch.tensor(Z0)], 1)
    assert certify(field, t=t, y=alone, **solver).empirical_risk < 1e-12
    assert (odeint(field, torch.tensor(Z0), t, **solver) - alone).abs().max() > 1e-3


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"y": Y.swapaxes(0, 1)}, r"\(5, 12, 2\).*\(12, 5, 2\)"),
        ({"t": T[[0, 3, 1, 2, 4]]}, "in order"),
        ({"z0": Z0[:5], "y": EXACT[:, :5].swapaxes(0, 1)}, "swapaxes"),
        ({"z0": (torch.ones(12, 2), torch.ones(12, 1))}, "tuple state"),
        ({"t": [T] * 11}, "12 rows of z0"),
        ({"t": [T] * 12, "y": [np.ones((5, 3))] * 12}, r"y\[0\] must have rows of shape"),
        ({"over_time": "sum"}, "over_time"),
        ({"field": lambda t, z: z * z}, r"Trajectory \d+: The solution blows up"),
        ({"z0": np.tile(Z0, (4, 1)), "y": np.tile(Y, (1, 4, 1))}, "exactly 4 times"),
    ],
)
def test_a_mistake_is_named(arguments, cause):
    with pytest.raises(InputError, match=cause):
        certify(**arguments)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_forcing_need_not_be_known_past_the_last_time(dtype):
    forcing, t = interp1d([0.25, 1.1], [2, 2]), np.array([0.25, 1.1])
    z0, y = torch.tensor(Z0, dtype=dtype), np.stack([Z0, Z0 + 1.7])
    found = certify(lambda t, z: 0 * z + float(forcing(float(t))), z0, t, y, method="dopri5")
    assert found.empirical_risk < 1e-5


def test_a_dose_that_odeint_steps_over_is_not_left_out_in_silence():
    def dosed(t, z):
        return 0 * z + 50 * ((t > 31) & (t < 31.02))

    rows = Z0[:3], [0, 60], np.stack([Z0[:3], Z0[:3] + 1])
    with pytest.raises(InputError, match="short pulse"):
        certify(dosed, *rows)
    assert certify(dosed, *rows, options={"jump_t": [31, 31.02]}).empirical_risk < 1e-4
    assert certify(dosed, *rows, method="dopri5").empirical_risk == pytest.approx(0.5)


def test_predict_stops_once_a_plain_function_has_changed():
    rate = torch.tensor(-1.0)
    found = certify(lambda t, z: rate * z)
    rate += 0.5
    with pytest.raises(InputError, match="changed since"):
        found.predict(Z0, T)
