"""Finishing whichever cells of a sweep are missing."""

import contextlib
import os
import signal
from collections.abc import Sequence
from pathlib import Path

from ding_ext.core.errors import ConfigError, Interrupted, RunError
from ding_ext.resolve import resolve
from ding_ext.runs.folder import RunFolder, locked
from ding_ext.runs.progress import Progress
from ding_ext.settings.loading import read_tree
from ding_ext.settings.overrides import differences, flatten
from ding_ext.settings.run import RESUMABLE_CHANGES, check_budget
from ding_ext.studies.cells import Cell
from ding_ext.studies.cluster import connect, run_on_ray
from ding_ext.studies.pool import run_locally
from ding_ext.studies.work import COMPLETE, record_failure


def sweep(
    cells: Sequence[Cell], root: Path, workers: int | None = None, ray: str | None = None, progress: bool = False
) -> dict[str, str]:
    """Returns the errors of the cells that failed, by name."""
    root = root.expanduser().absolute()
    if workers is not None and workers < 1:
        raise ConfigError(f"--workers {workers}: should be at least 1.")
    if RunFolder(root).config.exists():
        raise ConfigError(f"{root} holds a single run. Choose another folder for the sweep.")
    missing = [cell for cell in cells if _is_missing(cell, RunFolder(root / cell.name))]
    failures = {}
    with contextlib.ExitStack() as stack:
        if ray is not None and missing:
            cluster = connect(ray)
            stack.callback(cluster.shutdown)
            outcomes = run_on_ray(missing, root, cluster)
        else:
            cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
            outcomes = run_locally(missing, root, workers or max(cores // cells[0].config["threads"], 1))
        stack.enter_context(locked(root))
        for number in signal.SIGINT, signal.SIGTERM:  # a script's background job starts with SIGINT ignored
            stack.callback(signal.signal, number, signal.signal(number, signal.default_int_handler))
        stack.enter_context(contextlib.closing(outcomes))
        done = len(cells) - len(missing)
        bar = stack.enter_context(contextlib.closing(Progress(len(cells), "runs", progress, done)))
        try:
            for count, (cell, error) in enumerate(outcomes, done + 1):
                if error is not None:
                    failures[cell.name] = error
                    record_failure(cell, root / cell.name, error)
                status = "failed" if error else (RunFolder(root / cell.name).read_result() or {})["status"]
                bar.report(f"[{count}/{len(cells)}] {cell.name}: {status}", f"{len(failures)} failed")
                bar.advance(count)
        except KeyboardInterrupt:
            raise Interrupted("Interrupted. The same command again finishes what is missing.") from None
    return failures


def _is_missing(cell: Cell, folder: RunFolder) -> bool:
    if not folder.config.exists():
        folder.check_unused()
        return True
    stored = read_tree(folder.config)
    if flatten(cell.config).keys() - flatten(stored).keys():  # a setting newer than the run has its default
        stored = resolve(folder.config).config
    changes = differences(stored, cell.config)
    for key, (old, new) in changes.items():
        if key not in RESUMABLE_CHANGES or not cell.resumable:
            raise ConfigError(f"{folder.path} has {key}={old!r}, and this sweep {new!r}. Choose another folder.")
    try:
        result = folder.read_result() or {}
    except RunError:
        return True  # its resume reports that, and the other cells still run
    if cell.resumable:
        check_budget(cell.config, result.get("env_steps", 0))
    return bool(changes) or result.get("status") not in COMPLETE
