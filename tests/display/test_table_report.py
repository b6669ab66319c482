"""What the report on a table says and draws."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from nodegen.display import table_plots, table_report
from nodegen.tables import certify_table, read_table
from nodegen.tables._fitting import flows

RNG = np.random.default_rng(1)
YEARS = pd.DataFrame({"year": np.arange(1900, 2000)})
YEARS["level"] = (YEARS.year - 1900) / 10 + 0.05 * RNG.normal(size=100)


@pytest.fixture(autouse=True)
def short_training(monkeypatch):
    monkeypatch.setattr(flows, "UPDATES", 100)


def certified(frame, options=None, **columns):
    return certify_table(read_table(frame, **columns), **options or {})


def test_a_far_outlying_date_gives_a_fit_and_a_page():
    days = pd.date_range("2020-01-01", periods=99).strftime("%Y-%m-%d")
    result = certified(
        YEARS.assign(day=[*days, "9999-12-31"]),
        time="day",
        values="level",
        not_missing="9999-12-31",
    )
    assert result.certificate.predict(["2020-01-31"])[0, 0] == pytest.approx(3, abs=0.1)
    assert table_report.page(result).count("<img") == 3


@pytest.mark.parametrize("kind", [{"inputs": "year"}, {"time": "year"}])
def test_noise_is_called_a_failure_and_signal_is_not(kind):
    frame = YEARS.assign(noise=np.random.default_rng(0).normal(size=100))
    noise, signal = (certified(frame, values=name, **kind) for name in ("noise", "level"))
    assert "<strong>The fit failed" in table_report.page(noise)
    assert "The fit failed" in table_report.plain_text(noise)
    assert (noise.outcome, signal.outcome) == ("failed", "useful")


def test_the_bars_round_their_bounds_up():
    for seed in range(4):
        result = certified(YEARS, {"seed": seed}, time="year", values="level")
        shown = [float(text.get_text()) for text in table_plots.bounds_panel(result).texts]
        for label, bound in zip(shown[1:3], result.certificate.bounds[::-1], strict=True):
            assert bound.value <= label < 1.01 * bound.value


def test_a_poor_fit_is_called_poor():
    result = certified(YEARS, time="year", values="level")
    assert "poor" not in table_report.fit_sentence(result)
    poor = replace(result, predictions=0 * result.table.y, fit=replace(result.fit, names=("zero",)))
    assert "poor" in table_report.fit_sentence(poor)


@pytest.mark.parametrize(("delta", "chance"), [(1e-12, "99.9999999999%"), (0.9, "10%")])
def test_the_report_states_the_chance_at_either_end_of_deltas_range(delta, chance):
    result = certified(YEARS, {"delta": delta}, time="year", values="level")
    assert f"at least {chance}" in " ".join(table_report.plain_text(result).split())
    assert result.certificate.risk_bound >= result.record_risk
    assert (result.outcome == "useful") == (delta == 0.9)
