"""Running cells in local processes, each of which imports the libraries once."""

import contextlib
import multiprocessing
import os
import signal
import threading
from collections.abc import Generator, Sequence
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

from ding_ext.studies.cells import Cell
from ding_ext.studies.work import run_cell


def run_locally(cells: Sequence[Cell], root: Path, workers: int) -> Generator[tuple[Cell, str | None], None, None]:
    """Yields each cell with its error, if any. Unlike in the standard pools, a worker's death costs only its cell."""
    context, waiting = multiprocessing.get_context("spawn"), list(reversed(cells))
    busy: dict[Any, tuple[Any, Cell]] = {}
    idle: list[tuple[Any, Any]] = []
    pipe: Any
    try:
        while waiting or busy:
            while waiting and len(busy) < workers:
                if idle:
                    pipe, process = idle.pop()
                else:
                    pipe, theirs = context.Pipe()
                    process = context.Process(target=_serve, args=(theirs,))
                    process.start()
                    theirs.close()
                busy[pipe] = process, (cell := waiting.pop())
                with contextlib.suppress(OSError):  # a dead worker shows below, as the end of its pipe
                    pipe.send((cell, root / cell.name))
            for pipe in wait(list(busy)):
                process, cell = busy.pop(pipe)
                try:
                    error = pipe.recv()
                    idle.append((pipe, process))
                except (EOFError, OSError):
                    process.join()
                    error = f"The worker died with exit status {process.exitcode}."
                yield cell, error
    finally:
        processes = [process for process, _ in busy.values()] + [process for _, process in idle]
        for process in processes:
            process.terminate()  # a run in progress saves first
        for process in processes:
            process.join()


def _serve(pipe: Connection) -> None:
    if hasattr(os, "setpgrp"):
        os.setpgrp()  # Ctrl-C goes to the sweep alone, which then stops each worker once
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    with contextlib.suppress(EOFError, KeyboardInterrupt, BrokenPipeError):
        while True:
            pipe.send(run_cell(*pipe.recv()))


def _stop_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)
