import pytest

from ding_ext.studies.pool import LocalWorkers
from ding_ext.studies.work import run_cell


@pytest.fixture
def in_process(monkeypatch):
    """Runs each cell here, which spares a worker's imports."""

    def run(self, cells):
        return ((cell, run_cell(cell, self._root / cell.name)) for cell in cells)

    monkeypatch.setattr(LocalWorkers, "run", run)
