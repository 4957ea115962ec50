"""Running jobs as tasks on the user's Ray cluster. Run folders travel as bytes, so no file system is shared."""

import itertools
import logging
import socket
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from ding_ext.core.errors import ConfigError, RunError, describe
from ding_ext.core.imports import import_extra, quiet
from ding_ext.runs.files import atomic
from ding_ext.runs.folder import RunFolder
from ding_ext.runs.trust import sign
from ding_ext.studies.plan import Job
from ding_ext.studies.work import run_job

RETRIES = 3  # of a job whose worker or node died
Files = dict[str, bytes]


def connect(address: str) -> Any:
    """Joins a running cluster, and returns the `ray` module."""
    ray = import_extra("ray", "ray")
    try:
        if address != "auto":
            # Ray would start a cluster for "local", and would retry a dead address for minutes.
            where = urlsplit(address if "://" in address else f"//{address}")
            if not where.hostname or not where.port:
                raise ValueError("it must be HOST:PORT of a running cluster, or auto")
            socket.create_connection((where.hostname, where.port), timeout=10).close()
        with quiet():
            ray.init(address=address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, ValueError) as error:
        raise ConfigError(f"--ray {address}: cannot join a cluster there ({error}).") from error
    return ray


class RayWorkers:
    def __init__(self, root: Path, count: int | None, threads: int, address: str) -> None:
        """Has `count` jobs in flight, or as many of `threads` CPUs as the cluster holds."""
        self._root, self._ray = root, connect(address)
        self._task = self._ray.remote(max_retries=RETRIES)(_run_remotely)
        self._nodes = [node["Resources"] for node in self._ray.nodes() if node["Alive"]]
        self._count = count or max(sum(int(node.get("CPU", 0)) // threads for node in self._nodes), 1)

    def run(self, jobs: Iterable[Job]) -> Iterator[tuple[Job, str | None]]:
        """Yields each job with its error, if any, once its folder is back."""
        ray, waiting = self._ray, iter(jobs)
        pending: dict[Any, Job] = {}
        while True:
            pending |= {self._submit(job): job for job in itertools.islice(waiting, self._count - len(pending))}
            if not pending:
                return
            for reference in ray.wait(list(pending), timeout=1)[0]:
                job = pending.pop(reference)
                try:
                    error, files = ray.get(reference)
                    _unpack(files, self._root / job.name)
                except (ray.exceptions.RayError, RunError) as failure:
                    error = describe(failure)
                yield job, error

    def close(self) -> None:
        self._ray.shutdown()

    def _submit(self, job: Job) -> Any:
        begun = _pack(self._root / job.name) if job.resumable else {}
        cpus, gpus = job.config["threads"], int(job.config["policy"].get("cuda", False))
        if not any(node.get("CPU", 0) >= cpus and node.get("GPU", 0) >= gpus for node in self._nodes):
            raise ConfigError(f"{job.name} needs {cpus} CPUs and {gpus} GPUs, and no node of the cluster has them.")
        return self._task.options(num_cpus=cpus, num_gpus=gpus).remote(job, begun)


def _run_remotely(job: Job, begun: Files) -> tuple[str | None, Files]:
    with tempfile.TemporaryDirectory() as scratch:
        _unpack(begun, path := Path(scratch, "run"))
        return run_job(job, path), _pack(path)


def _pack(folder: Path) -> Files:
    paths = [path for path in folder.rglob("*") if path.is_file() and not path.name.startswith(".")]
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def _unpack(files: Files, folder: Path) -> None:
    for stale in folder / "result.json", *folder.glob("tb/*"):
        stale.unlink(missing_ok=True)
    # config.yaml makes it a run and result.json a complete one, so an interrupted copy is simply done again.
    for name in sorted(files, key=lambda name: (name != "config.yaml", name == "result.json")):
        with atomic(folder / name) as file:
            file.write(files[name])
    if files:
        sign(RunFolder(folder))  # the config is the user's own, whichever node wrote it
