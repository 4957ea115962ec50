"""Running one job, wherever that happens."""

import contextlib
import shutil
import warnings
from pathlib import Path

from ding_ext import api
from ding_ext.core.errors import Notice, RunError, describe
from ding_ext.runs.files import write_text
from ding_ext.runs.folder import RunFolder
from ding_ext.settings import text
from ding_ext.studies.plan import Job


def run_job(job: Job, path: Path) -> str | None:
    """Trains the job in `path`, going on from a checkpoint if there is one. Returns the error, if any."""
    folder, rule = RunFolder(path), job.stopping
    begun = folder.config.exists()
    # From the file, since a resumed trial has evaluations from before.
    callbacks = [lambda row, _: rule.stops([*folder.read_metrics(), row])] if rule else []
    try:
        if begun and not job.resumable:
            shutil.rmtree(path)
        with warnings.catch_warnings(action="ignore", category=Notice):
            api.train(job.config, output_dir=path, resume=begun and job.resumable, callbacks=callbacks)
    except Exception as error:
        return describe(error)
    return None


def record_failure(job: Job, path: Path, error: str) -> None:
    """Makes sure that a job which failed without a trace still shows in the report."""
    folder = RunFolder(path)
    with contextlib.suppress(RunError):
        if not folder.config.exists():
            write_text(folder.config, text.dump(job.config))
        if not folder.result.exists():
            folder.write_result("failed", error=error)
