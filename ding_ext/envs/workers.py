"""Where a group of envs lives: in this process, or in one of its own. Both are asked first and answer later."""

import contextlib
import multiprocessing
import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

from ding_ext.core.errors import ConfigError, EnvError, describe
from ding_ext.envs.group import EnvGroup


class LocalGroup:
    def __init__(self, build: Callable[[], EnvGroup]) -> None:
        try:
            self._group = build()
        except ConfigError:
            raise
        except (Exception, SystemExit) as error:
            raise EnvError(f"The env failed to start. {describe(error)}") from error

    def ask(self, method: str, *arguments: Any) -> None:
        self._method, self._arguments = method, arguments

    def answer(self) -> Any:
        return getattr(self._group, self._method)(*self._arguments)

    def close(self) -> None:
        with contextlib.suppress(Exception):  # an env that has failed, or was never reset, may mind
            self._group.close()


class WorkerGroup:
    def __init__(self, build: Callable[[], EnvGroup]) -> None:
        """It starts as Python's processes do: forked on Linux, and elsewhere spawned, which pickles `build`."""
        self._pipe, theirs = multiprocessing.Pipe()
        self._process = multiprocessing.Process(target=_serve, args=(build, theirs, self._pipe), daemon=True)
        try:
            self._process.start()
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise ConfigError(
                f"env_manager cannot send this env to a new process ({describe(error)}). "
                "Define it at the top level of a module, or leave env_manager as it is by default."
            ) from error
        finally:
            theirs.close()

    def ask(self, method: str, *arguments: Any) -> None:
        with contextlib.suppress(OSError):  # a dead worker shows in the answer
            self._pipe.send((method, arguments))

    def answer(self) -> Any:
        try:
            answer = self._pipe.recv()
        except (EOFError, OSError):
            self._process.join()
            raise EnvError(f"Its process died with exit status {self._process.exitcode}.") from None
        if isinstance(answer, Exception):
            raise answer
        return answer

    def close(self) -> None:
        self.ask("close")
        self._process.join(timeout=2)
        self._process.kill()
        self._process.join()
        self._pipe.close()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _serve(build: Callable[[], EnvGroup], pipe: Connection, parents_end: Connection) -> None:
    parents_end.close()  # so that the parent's death ends the pipe
    # A terminal signals the whole process group, and the trainer needs its workers until it has saved.
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, signal.SIG_IGN)
    if hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()  # even if an env hangs
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)  # its pool of threads does not survive a fork, and would be waited for
    group, method = None, ""
    with contextlib.suppress(EOFError, OSError):
        while method != "close":
            method, arguments = pipe.recv()
            try:
                group = group or build()
                answer = getattr(group, method)(*arguments)
            except (Exception, SystemExit) as error:  # as text, since an exception may not survive pickling
                answer = (ConfigError if isinstance(error, ConfigError) else EnvError)(describe(error))
            pipe.send(answer)
