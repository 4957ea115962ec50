"""Finishing whichever cells of a sweep are missing."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

from ding_ext.core.errors import ConfigError, RunError
from ding_ext.core.settings import Fact, keys_with
from ding_ext.resolve import resolve
from ding_ext.runs.folder import RunFolder
from ding_ext.runs.progress import Progress
from ding_ext.settings.loading import read_tree
from ding_ext.settings.overrides import differences, flatten
from ding_ext.settings.run import check_budget
from ding_ext.studies.cells import Cell
from ding_ext.studies.record import RECORD
from ding_ext.studies.work import COMPLETE, record_failure
from ding_ext.studies.workers import Workers, open_workers


def sweep(
    cells: Sequence[Cell], root: Path, workers: int | None = None, ray: str | None = None, progress: bool = False
) -> dict[str, str]:
    """Returns the errors of the cells that failed, by name."""
    root = root.expanduser().absolute()
    if RunFolder(root).config.exists():
        raise ConfigError(f"{root} holds a single run. Choose another folder for the sweep.")
    if (root / RECORD).exists():
        raise ConfigError(f"{root} holds a search. Choose another folder for the sweep.")
    missing = [cell for cell in cells if is_missing(cell, root)]
    if not missing:
        ray = None
    if ray is not None and workers is None:
        workers = len(missing)  # all are queued, so a cluster that can grow sees the demand
    with open_workers(root, workers, cells[0].config, ray) as pool:
        return finish(missing, len(cells), root, pool, progress)


def finish(missing: Sequence[Cell], total: int, root: Path, pool: Workers, progress: bool) -> dict[str, str]:
    failures, done = {}, total - len(missing)
    with contextlib.closing(Progress(total, "runs", progress, done)) as bar:
        for count, (cell, error) in enumerate(pool.run(missing), done + 1):
            if error is not None:
                failures[cell.name] = error
                record_failure(cell, root / cell.name, error)
            status = "failed" if error else (RunFolder(root / cell.name).read_result() or {})["status"]
            bar.report(f"[{count}/{total}] {cell.name}: {status}", f"{len(failures)} failed")
            bar.advance(count)
    return failures


def is_missing(cell: Cell, root: Path) -> bool:
    folder = RunFolder(root / cell.name)
    if not folder.config.exists():
        folder.check_unused()
        return True
    stored = read_tree(folder.config)
    if flatten(cell.config).keys() - flatten(stored).keys():  # a setting newer than the run has its default
        stored = resolve(folder.config).config
    changes = differences(stored, cell.config)
    for key, (old, new) in changes.items():
        if key not in keys_with(Fact.RESUMABLE) or not cell.resumable:
            raise ConfigError(f"{folder.path} has {key}={old!r}, and this sweep {new!r}. Choose another folder.")
    try:
        result = folder.read_result() or {}
    except RunError:
        return True  # its resume reports that, and the other cells still run
    if cell.resumable:
        check_budget(cell.config, result.get("env_steps", 0))
    return bool(changes) or result.get("status") not in COMPLETE
