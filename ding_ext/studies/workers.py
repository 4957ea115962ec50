"""The workers of a sweep or a search, local or on Ray, for as long as it holds its folder."""

import contextlib
import os
import signal
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ding_ext.core.errors import ConfigError, Interrupted
from ding_ext.runs.folder import locked
from ding_ext.studies.cluster import RayWorkers
from ding_ext.studies.pool import LocalWorkers

Workers = LocalWorkers | RayWorkers


@contextlib.contextmanager
def open_workers(root: Path, count: int | None, config: Mapping[str, Any], ray: str | None) -> Iterator[Workers]:
    """Without a `count`, as many as fill the cores with runs like `config`."""
    if count is not None and count < 1:
        raise ConfigError(f"--workers {count}: should be at least 1.")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    threads, overlap = config["threads"], config["env_manager"]["overlap"]
    workers: Workers
    if ray is None:
        workers = LocalWorkers(root, count or max(cores // (threads + overlap), 1))
    else:
        workers = RayWorkers(root, count, threads, ray)
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(locked(root))
            for number in signal.SIGINT, signal.SIGTERM:  # a script's background job starts with SIGINT ignored
                stack.callback(signal.signal, number, signal.signal(number, signal.default_int_handler))
            yield workers
        except KeyboardInterrupt:
            raise Interrupted("Interrupted. The same command again finishes what is missing.") from None
        finally:
            workers.close()
