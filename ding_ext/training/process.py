"""Process-wide state that a run borrows and gives back: signal handlers and torch's CPU settings."""

import contextlib
import signal
import threading
from collections.abc import Iterator

import numpy as np
import torch


class StopRequest:
    signal_name: str | None = None  # of the signal that asked the run to stop


@contextlib.contextmanager
def stop_requests() -> Iterator[StopRequest]:
    """Makes Ctrl-C, SIGTERM and SIGHUP stop a run between steps. A second Ctrl-C stops it at once."""
    requested, interrupts = StopRequest(), 0

    def handle(number: int, _: object) -> None:
        nonlocal interrupts
        interrupts += number == signal.SIGINT
        if interrupts > 1:
            raise KeyboardInterrupt
        requested.signal_name = signal.Signals(number).name

    numbers = [signal.SIGINT, signal.SIGTERM]
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as nohup leaves it
        numbers.append(signal.SIGHUP)
    if threading.current_thread() is not threading.main_thread():
        numbers = []
    previous = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield requested
    finally:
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
