"""Runs a function of tensors once while noting its kernels, and from then on runs those kernels alone.

A small update spends its time in Python, autograd, views and allocation. A recording has none of them, since every
tensor keeps its place in memory. It gives the same bits as the function, so a run does not depend on what was recorded.
"""

import contextvars
from collections.abc import Callable, Hashable, Mapping
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from ding_ext.policies.networks.kernels import Call, Kernel, can_repeat, link, repetition

_MOST_BYTES = 64 * 2**20  # beyond this the time goes to arithmetic, and a recording would only hold memory
_MOST_RECORDINGS = 8
_active = contextvars.ContextVar["Recording | None"]("recording", default=None)


class Recording(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.calls: list[Call] = []
        self.obstacle: str | None = None  # why it cannot be repeated
        self._bytes = 0

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch imports its compiler, which takes seconds

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs := kwargs or {}))
        if self.obstacle is not None:
            return result
        if not can_repeat(func, result):
            self.give_up(str(func))
        elif call := repetition(func, args, kwargs, result):
            self.calls.append(call)
            self._bytes += sum(tensor.nbytes for tensor in call.creates)
            if self._bytes > _MOST_BYTES:
                self.give_up("its size")
        return result

    def give_up(self, obstacle: str) -> None:
        self.obstacle, self.calls = obstacle, []


class Recorder:
    """Calls a function from named tensors to named results, by a recording where it can.

    The function's Python runs only once for each `variant` and each set of shapes. So all else that it reads must be
    constant, or a tensor that changes in place, or come from `fresh`. If it reads a tensor's value in Python or makes
    one from an array, it is not recorded, and `obstacle` says so.
    """

    def __init__(self, obstacle: str | None = None) -> None:
        self.obstacle, self.repeats = obstacle, 0
        self._recordings: dict[Hashable, tuple[list[Tensor], list[Kernel], Mapping[str, Any]]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.obstacle,)  # a copied recording would still write to the original's tensors

    def __call__(self, function: Callable[..., Any], inputs: Mapping[str, Tensor], variant: Hashable = None) -> Any:
        """The next call overwrites the results."""
        key = variant, *((name, tensor.shape, tensor.dtype) for name, tensor in inputs.items())
        if key not in self._recordings:
            if self.obstacle is not None or len(self._recordings) == _MOST_RECORDINGS:
                return function(inputs)
            return self._record(function, inputs, key)
        buffers, kernels, results = self._recordings[key]
        self.repeats += 1
        with torch.inference_mode(), np.errstate(all="ignore"):
            for buffer, tensor in zip(buffers, inputs.values(), strict=True):
                buffer.copy_(tensor)
            for kernel in kernels:
                kernel()
        return results

    def _record(self, function: Callable[..., Any], inputs: Mapping[str, Tensor], key: Hashable) -> Any:
        if any(tensor.is_sparse or not tensor.is_cpu for tensor in inputs.values()):
            self.obstacle = "an input that is sparse or not on the CPU"
            return function(inputs)
        buffers, recording = {name: tensor.clone() for name, tensor in inputs.items()}, Recording()
        token = _active.set(recording)
        try:
            with recording:
                results = function(buffers)
        finally:
            _active.reset(token)
        self.obstacle = recording.obstacle
        if self.obstacle is None:
            self._recordings[key] = list(buffers.values()), link(recording.calls, results), results
        return results


def fresh(make: Callable[[], Any], device: torch.device) -> Tensor:
    """`make()` as a float32 tensor. A recording calls it anew each time, so it suits noise, and rates that change."""
    array = np.array(make(), np.float32)
    if (recording := _active.get()) is None:
        return torch.from_numpy(array).to(device)
    recording.calls.append(Call(lambda: np.copyto(array, make()), (), {}))
    with _disable_current_modes():
        return torch.from_numpy(array)


def metric(value: Tensor, check: Callable[[float], None] | None = None) -> float:
    """`value.item()`, to report. While recording it stays a tensor, so that arithmetic on it is recorded too."""
    if (recording := _active.get()) is None:
        number = value.item()
        if check is not None:
            check(number)
        return number
    if check is not None:
        recording.calls.append(Call(lambda tensor: check(tensor.item()), [value], {}, reads=[value]))
        with _disable_current_modes():
            check(value.item())
    return cast(float, value.detach().double())  # which rounds as a Python float does
