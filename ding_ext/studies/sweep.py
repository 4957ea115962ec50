"""Finishing whichever runs of a sweep are missing."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

from ding_ext.core.errors import ConfigError, RunError
from ding_ext.core.settings import Fact, keys_with
from ding_ext.di_engine.pipeline import LOG_FOLDER
from ding_ext.resuming import with_defaults
from ding_ext.runs.folder import RunFolder
from ding_ext.runs.progress import Progress
from ding_ext.settings.overrides import differences
from ding_ext.settings.run import RACE, check_budget
from ding_ext.studies.plan import Job
from ding_ext.studies.reading import COMPLETE
from ding_ext.studies.record import RECORD
from ding_ext.studies.work import record_failure
from ding_ext.studies.workers import Workers, open_workers


def sweep(
    jobs: Sequence[Job], root: Path, workers: int | None = None, ray: str | None = None, progress: bool = False
) -> dict[str, str]:
    """Returns the errors of the jobs that failed, by name."""
    root = root.expanduser().absolute()
    if RunFolder(root).config.exists():
        raise ConfigError(f"{root} holds a single run. Choose another folder for the sweep.")
    if (root / RECORD).exists():
        raise ConfigError(f"{root} holds a search. Choose another folder for the sweep.")
    missing = [job for job in jobs if is_missing(job, root)]
    if not missing:
        ray = None
    if ray is not None and workers is None:
        workers = len(missing)  # all are queued, so a cluster that can grow sees the demand
    with open_workers(root, workers, jobs[0].config, ray) as pool:
        return finish(missing, len(jobs), root, pool, progress)


def finish(missing: Sequence[Job], total: int, root: Path, pool: Workers, progress: bool) -> dict[str, str]:
    failures, done = {}, total - len(missing)
    with contextlib.closing(Progress(total, "runs", progress, done)) as bar:
        for count, (job, error) in enumerate(pool.run(missing), done + 1):
            if error is not None:
                failures[job.name] = error
                record_failure(job, root / job.name, error)
            status = "failed" if error else (RunFolder(root / job.name).read_result() or {})["status"]
            bar.report(f"[{count}/{total}] {job.name}: {status}", f"{len(failures)} failed")
            bar.advance(count)
    return failures


def is_missing(job: Job, root: Path) -> bool:
    folder = RunFolder(root / job.name)
    if not folder.config.exists():
        folder.check_unused()
        return True
    (stored := folder.read_config()).pop(RACE, None)
    stored = with_defaults(stored, job.config, folder)
    changes = differences(stored, job.config)
    for key, (old, new) in changes.items():
        if key not in keys_with(Fact.RESUMABLE) or not job.resumable:
            raise ConfigError(f"{folder.path} has {key}={old!r}, and this sweep {new!r}. Choose another folder.")
    try:
        result = folder.read_result() or {}
    except RunError:
        result = {}  # its resume reports that, and the other jobs still run
    missing = bool(changes) or result.get("status") not in COMPLETE
    if job.resumable:
        check_budget(stored, job.config, result.get("env_steps", 0))
    elif missing:
        _check_erasable(folder)
    return missing


def _check_erasable(folder: RunFolder) -> None:
    """A run that cannot resume starts again in an empty folder."""
    own = {
        folder.config,
        folder.result,
        folder.metrics,
        folder.curve,
        folder.signature,
        folder.events,
        folder.last.parent,
    }
    for path in sorted(folder.path.iterdir()):
        if path not in own and path.name != LOG_FOLDER and not path.name.startswith("."):
            raise ConfigError(f"The run in {folder.path} must start again, which would delete {path.name}. Move that.")
