"""The share that a sweep reports, against simulated workers whose true end is known."""

import heapq

import numpy as np
import pytest

from nodegen import experiments
from nodegen.experiments._running import cluster, forecast


def simulate(monkeypatch, seconds, work, workers):
    """Pairs of the true and the reported share, for tasks that each go at a steady speed."""
    free, news = [0.0] * workers, []
    for index, length in enumerate(seconds):
        start = heapq.heappop(free)
        heapq.heappush(free, start + length)
        news += [(start + share * length, index, share) for share in np.linspace(0, 1, 101)]
    now, seen = 0.0, []
    monkeypatch.setattr(forecast, "monotonic", lambda: now)
    watch = forecast.Forecast(work, work, lambda share: seen.append((now / max(free), share)))
    for now, index, share in sorted(news):  # noqa: B007
        watch(index, share, share * seconds[index])
    return np.array(seen)


@pytest.mark.parametrize(
    ("seconds", "work", "workers"),
    [
        ([86_400], [1], 1),
        ([1000, 500], [8, 7], 2),
        ([1000, 10, 10, 10], [5, 1, 1, 1], 2),
        ([90] * 6 + [10] * 6, [90] * 6 + [12] * 6, 3),
        ([10, 10, 10, 10, 1, 19] * 20, [1] * 120, 1),
    ],
)
def test_the_share_is_that_of_the_time(monkeypatch, seconds, work, workers):
    true, reported = simulate(monkeypatch, seconds, work, workers).T
    assert (np.diff(reported) >= 0).all() and reported.max() < 1
    settled = true > 0.05
    np.testing.assert_allclose(reported[settled], true[settled], rtol=0.15)


@pytest.mark.parametrize(
    "sizes", [{"epochs": 200}, {"epochs": 0, "large_test_rows": 500_000}], ids=["training", "tests"]
)
def test_one_trial_reports_all_along_its_way(monkeypatch, sizes):
    shares = []
    monkeypatch.setattr(cluster, "report", shares.append)
    experiments.width([60], 1, learning_rate=1e-4, device="cpu", **sizes)
    # Each report follows an equal piece of work.
    np.testing.assert_allclose(shares, np.linspace(0, 1, len(shares)), atol=0.04)
    assert len(shares) > 100


@pytest.mark.parametrize("workers", [1, 2])
def test_progress_hears_from_inside_the_tasks(monkeypatch, workers):
    monkeypatch.setattr(cluster, "TICK_SECONDS", 0.002)
    shares = []
    experiments.width([20, 90], 1, 150, workers=workers, device="cpu", progress=shares.append)
    assert shares == sorted(shares) and (shares[0], shares[-1]) == (0, 1)
    assert len(set(shares)) > 5
