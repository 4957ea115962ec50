import pytest


@pytest.fixture
def undrawn(monkeypatch):
    """Spares the drawing, which takes most of a report's time."""
    for name in "render", "draw_curves", "draw_aggregate":
        monkeypatch.setattr(f"ding_ext.studies.report.{name}", lambda *_, **__: b"picture")
