import pytest


@pytest.fixture
def shown(monkeypatch):
    """Each output, as its content and its metadata."""
    outputs = []

    def keep(content, metadata=None, raw=False):
        outputs.append((content if raw else content.data, metadata))

    for module in ("text", "figures", "sliders"):
        monkeypatch.setattr(f"nodegen.display.{module}.display", keep)
    return outputs
