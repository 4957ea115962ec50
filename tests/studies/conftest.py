import pytest

from ding_ext.studies.pool import LocalWorkers
from ding_ext.studies.work import run_job


@pytest.fixture
def in_process(monkeypatch):
    """Runs each job here, which spares a worker's imports."""

    def run(self, jobs):
        return ((job, run_job(job, self._root / job.name)) for job in jobs)

    monkeypatch.setattr(LocalWorkers, "run", run)


@pytest.fixture
def undrawn(monkeypatch):
    """Spares the drawing, which takes most of a report's time."""
    for name in "render", "draw_curves", "draw_aggregate":
        monkeypatch.setattr(f"ding_ext.studies.report.{name}", lambda *_, **__: b"picture")
