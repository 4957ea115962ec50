"""What the benchmarks share: measuring a child process, and printing a table."""

import json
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


def spawn(*arguments: object, cwd: str, python: object = sys.executable) -> subprocess.Popen[str]:
    """Python, held to one core, with the repository on its path."""
    env = os.environ | {"PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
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
