"""Process-wide state that a run borrows and gives back: signal handlers and torch's CPU settings."""

import contextlib
import signal
import threading
from collections.abc import Iterator

import numpy as np
import torch


@contextlib.contextmanager
def stop_requests() -> Iterator[threading.Event]:
    """Turns Ctrl-C and SIGTERM into a flag, so that a run stops between steps. A second Ctrl-C stops it at once."""
    requested, interrupts = threading.Event(), 0

    def handle(number: int, _: object) -> None:
        nonlocal interrupts
        interrupts += number == signal.SIGINT
        if interrupts > 1:
            raise KeyboardInterrupt
        requested.set()

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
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
