"""Process-wide state that a run borrows and gives back: signal handlers and torch's CPU settings."""

import _thread
import contextlib
import math
import signal
import threading
import time
from collections.abc import Iterator
from types import FrameType

import numpy as np
import torch

from ding_ext.core.errors import EnvError, Interrupted
from ding_ext.envs.stepping import is_in_env

_PATIENCE = 3.0  # seconds that an env gets to finish its step, once the run is to stop


class EnvHung(Interrupted):
    """The signal found an env that would not return."""


class StopRequest:
    signal_name: str | None = None  # of the signal that asked the run to stop

    def __init__(self) -> None:
        self._interrupts, self._knocked = 0, False
        self._deadline, self._closed = math.inf, threading.Event()

    def give_up_after(self, seconds: float) -> None:
        """An env that is still in a step by then fails the run."""
        self._deadline = time.monotonic() + seconds

    def handle(self, number: int, frame: FrameType | None) -> None:
        if self._knocked:  # from `watch`
            self._knocked = False
            if is_in_env(frame):
                raise EnvHung if self.signal_name else EnvError("It had not returned long after max_seconds.")
            return
        self._interrupts += number == signal.SIGINT
        if self._interrupts > 1:
            raise KeyboardInterrupt
        self.signal_name = signal.Signals(number).name
        self._deadline = min(self._deadline, time.monotonic() + _PATIENCE)

    def watch(self) -> None:
        """In a thread. Only a signal can wake the main one from a sleep or a lock."""
        while not self._closed.wait(0.5):
            if time.monotonic() > self._deadline:
                self._knocked = True
                if hasattr(signal, "pthread_kill"):
                    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
                else:
                    _thread.interrupt_main(signal.SIGTERM)

    def close(self) -> None:
        self._closed.set()


@contextlib.contextmanager
def stop_requests() -> Iterator[StopRequest]:
    """Makes Ctrl-C, SIGTERM and SIGHUP stop a run between steps. A second Ctrl-C stops it at once."""
    requested = StopRequest()
    if threading.current_thread() is not threading.main_thread():
        yield requested
        return
    numbers = [signal.SIGINT, signal.SIGTERM]
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as nohup leaves it
        numbers.append(signal.SIGHUP)
    previous = {number: signal.signal(number, requested.handle) for number in numbers}
    watcher = threading.Thread(target=requested.watch, daemon=True)
    watcher.start()
    try:
        yield requested
    finally:
        requested.close()
        watcher.join()
        for number, handler in previous.items():
            signal.signal(number, handler)


@contextlib.contextmanager
def torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    np.finfo(np.float32), np.finfo(np.float64)  # cached now, since NumPy warns if it first looks without denormals
    torch.set_flush_denormal(True)  # Adam's moments of dead units decay into denormals, which are slow on many CPUs
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(before)
