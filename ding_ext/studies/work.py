"""Running one cell, wherever that happens."""

import contextlib
import shutil
import warnings
from pathlib import Path

from ding_ext import api
from ding_ext.core.errors import Notice, RunError, describe
from ding_ext.runs.files import write_text
from ding_ext.runs.folder import RunFolder
from ding_ext.settings import text
from ding_ext.studies.cells import Cell

COMPLETE = "solved", "finished"


def run_cell(cell: Cell, path: Path) -> str | None:
    """Trains the cell in `path`, going on from a checkpoint if there is one. Returns the error, if any."""
    folder, bar = RunFolder(path), cell.bar
    begun = folder.config.exists()
    # From the file, since a resumed trial has evaluations from before.
    callbacks = [lambda row, _: bar.stops([*folder.read_metrics(), row])] if bar else []
    try:
        if begun and not cell.resumable:
            shutil.rmtree(path)
        with warnings.catch_warnings(action="ignore", category=Notice):
            api.train(cell.config, output_dir=path, resume=begun and cell.resumable, callbacks=callbacks)
    except Exception as error:
        return describe(error)
    return None


def record_failure(cell: Cell, path: Path, error: str) -> None:
    """Makes sure that a cell which failed without a trace still shows in the report."""
    folder = RunFolder(path)
    with contextlib.suppress(RunError):
        if not folder.config.exists():
            write_text(folder.config, text.dump(cell.config))
        if not folder.result.exists():
            folder.write_result("failed", error=error)
