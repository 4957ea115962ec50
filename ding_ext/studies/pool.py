"""Running jobs in local processes, each of which imports the libraries once."""

import contextlib
import itertools
import multiprocessing
import os
import signal
import threading
from collections.abc import Iterable, Iterator
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

from ding_ext.studies.plan import Job
from ding_ext.studies.work import run_job


class LocalWorkers:
    """A worker's death costs only its job, and a stopped worker may take its time to save.

    In concurrent.futures and loky a death fails every job in flight, and pebble kills a worker 3 s after stopping it.
    """

    def __init__(self, root: Path, count: int) -> None:
        self._root, self._count = root, count
        self._busy: dict[Any, tuple[Any, Job]] = {}  # by pipe: the process and its job
        self._idle: list[tuple[Any, Any]] = []  # pipes and their processes

    def run(self, jobs: Iterable[Job]) -> Iterator[tuple[Job, str | None]]:
        """Yields each job with its error, if any. Takes the next job only when a worker is free."""
        waiting = iter(jobs)
        while True:
            for job in itertools.islice(waiting, self._count - len(self._busy)):
                self._start(job)
            if not self._busy:
                return
            yield from map(self._collect, wait(list(self._busy)))

    def close(self) -> None:
        processes = [process for process, _ in self._busy.values()] + [process for _, process in self._idle]
        for process in processes:
            process.terminate()  # a run in progress saves first
        for process in processes:
            process.join()

    def _start(self, job: Job) -> None:
        pipe, process = self._idle.pop() if self._idle else _spawn()
        self._busy[pipe] = process, job
        with contextlib.suppress(OSError):  # a dead worker shows later, as the end of its pipe
            pipe.send((job, self._root / job.name))

    def _collect(self, pipe: Any) -> tuple[Job, str | None]:
        process, job = self._busy.pop(pipe)
        try:
            error = pipe.recv()
        except (EOFError, OSError):
            process.join()
            return job, f"The worker died with exit status {process.exitcode}."
        self._idle.append((pipe, process))
        return job, error


def _spawn() -> tuple[Any, Any]:
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(theirs, multiprocessing.get_start_method()))
    process.start()
    theirs.close()
    return ours, process


def _serve(pipe: Connection, start_method: str) -> None:
    multiprocessing.set_start_method(start_method, force=True)  # a run's envs start as they would outside a sweep
    if hasattr(os, "setpgrp"):
        os.setpgrp()  # Ctrl-C goes to the sweep alone, which then stops each worker once
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    with contextlib.suppress(EOFError, KeyboardInterrupt, BrokenPipeError):
        while True:
            pipe.send(run_job(*pipe.recv()))


def _stop_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)
