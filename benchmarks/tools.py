"""What the benchmarks share: measuring a child process, and printing a table."""

import importlib
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
SBX_PYTHON = ROOT / ".venv-sbx" / "bin" / "python"  # JAX needs NumPy 2, so SBX has a venv of its own
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def spawn(*arguments: object, cwd: str, python: object = sys.executable) -> subprocess.Popen[str]:
    """Python, held to one core, with the repository on its path."""
    env = os.environ | {"PYTHONPATH": str(ROOT)} | _ONE_THREAD
    core = {min(os.sched_getaffinity(0))}
    return subprocess.Popen(
        [str(python), *map(str, arguments)],
        cwd=cwd,
        env=env,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,  # keeps the peers' import noise out of the tables
        preexec_fn=lambda: os.sched_setaffinity(0, core),
    )


def measure(module: str, *arguments: object, python: object = sys.executable) -> dict[str, Any]:
    """Runs a module whose last line is JSON. Adds the process's seconds and peak megabytes."""
    with tempfile.TemporaryDirectory() as scratch:
        began, process = time.perf_counter(), spawn("-m", module, *arguments, cwd=scratch, python=python)
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
    if status:
        raise RuntimeError(f"{module} {arguments} failed.\n{output}")
    return json.loads(output.splitlines()[-1]) | {"process_seconds": seconds, "megabytes": usage.ru_maxrss * 1024 / 1e6}


class Forks:
    """Like `measure`, for hundreds of runs: each is forked from one process that has imported `modules`."""

    def __init__(self, *modules: str) -> None:
        os.environ.update(_ONE_THREAD)
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        self._context = multiprocessing.get_context("forkserver")
        self._context.set_forkserver_preload(list(modules))

    def measure(self, module: str, *arguments: object) -> dict[str, Any]:
        """Calls the module's `main`."""
        with tempfile.TemporaryDirectory() as scratch:
            process = self._context.Process(target=_call_main, args=(module, arguments, scratch))
            process.start()
            process.join()
            output = Path(scratch, "output").read_text()
        if process.exitcode:
            raise RuntimeError(f"{module} {arguments} failed.\n{output}")
        return json.loads(output.splitlines()[-1])


def _call_main(module: str, arguments: Sequence[object], folder: str) -> None:
    main = importlib.import_module(module).main
    os.chdir(folder)
    with Path("output").open("w") as output:
        for stream in sys.stdout, sys.stderr:
            os.dup2(output.fileno(), stream.fileno())
    main(*arguments)


def seconds_per_call(function: Callable[[], object], budget: float = 1.0) -> float:
    function()
    calls, began = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - began) < budget:
        function()
        calls += 1
    return elapsed / calls


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Markdown, row by row as the rows are measured."""
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
