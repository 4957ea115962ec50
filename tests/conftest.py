import os
import tempfile

import pytest
import torch
from hypothesis import settings

import ding_ext
from ding_ext.runs.metrics import MetricsLog
from ding_ext.studies.pool import LocalWorkers
from ding_ext.studies.work import run_job
from tests.toys import TINY

settings.register_profile("seeded", derandomize=True, max_examples=50, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    os.environ["XDG_DATA_HOME"] = tempfile.mkdtemp()  # for the key that signs runs
    torch.set_num_threads(1)
    config.addinivalue_line("markers", "draws: keeps curve.png, which most tests skip to save time")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    if not request.node.get_closest_marker("draws"):
        monkeypatch.setattr(MetricsLog, "draw", lambda *_: None)


@pytest.fixture
def in_process(monkeypatch):
    """Runs each job here, which spares a worker's imports."""

    def run(self, jobs):
        return ((job, run_job(job, self._root / job.name)) for job in jobs)

    monkeypatch.setattr(LocalWorkers, "run", run)


@pytest.fixture
def tiny_run(tmp_path):
    ding_ext.train("bitflip", TINY, tmp_path / "run")
    return tmp_path / "run"


@pytest.fixture
def undrawn(monkeypatch):
    """Spares the drawing, which takes most of a report's time."""
    for name in "render", "draw_curves", "draw_aggregate":
        monkeypatch.setattr(f"ding_ext.studies.report.{name}", lambda *_, **__: b"picture")
