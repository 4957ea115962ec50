import pytest


@pytest.fixture(autouse=True)
def without_formatted_configs(monkeypatch):
    """DI-engine spends over a second of each run on formatting its copy of the config. The `ding` test keeps that."""
    monkeypatch.setattr("ding.config.config.save_config", lambda *_, **__: None)
