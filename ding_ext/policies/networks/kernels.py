"""From the calls that a function made to torch's operators, to the cheapest calls that give the same bits again."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

Kernel = Callable[[], object]

_UNREPEATABLE = {
    torch.Tag.data_dependent_output,
    torch.Tag.dynamic_output_shape,
    torch.Tag.inplace_view,
    torch.Tag.nondeterministic_seeded,
}
# Their public functions take `out`, and start sooner than their operators do.
_FREQUENT = {"mm", "addmm", "bmm", "baddbmm", "addcmul", "cat", "gather", "scatter_add", "amax", "exp"}
_FREQUENT |= {"tanh", "sigmoid", "sum.dim_IntList", "mean.dim"}
_FILLS = {"ones_like", "zeros_like", "full_like", "new_ones", "new_zeros", "new_full"}  # read only a tensor's shape
# IEEE 754 fixes every bit of these results, and NumPy takes a third of torch's time to start on them.
_NUMPY = dict[str, np.ufunc](add=np.add, sub=np.subtract, mul=np.multiply, div=np.divide, neg=np.negative)
_POWERS: dict[float, np.ufunc] = {1: np.positive, 2: np.square}
_FLOATS = {torch.float32: np.float32, torch.float64: np.float64}


class Call(NamedTuple):
    function: Callable[..., object]
    args: Sequence[Any]
    kwargs: dict[str, Any]
    reads: Sequence[Tensor] = ()
    creates: Sequence[Tensor] = ()  # nothing, if it is called for its effect


def tensors_in(tree: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


def can_repeat(operator: Any, result: Any) -> bool:
    """Not if Python or a shape depends on values, or if a tensor comes from an array or from torch's generator."""
    if _UNREPEATABLE.intersection(operator.tags) or operator is torch.ops.aten.lift_fresh.default:
        return False
    return not any(tensor.is_sparse for tensor in tensors_in(result))


def repetition(operator: Any, args: Sequence[Any], kwargs: dict[str, Any], result: Any) -> Call | None:
    """A call that writes to the same `result`. None for a view, which follows its base."""
    name = operator.overloadpacket.__name__
    if operator.is_view or name == "_unsafe_view":
        return None
    reads = [] if name in _FILLS else tensors_in([args, kwargs])
    creates = [] if operator._schema.is_mutable else tensors_in(result)
    if set(kwargs) <= {"out"} and (arithmetic := _in_numpy(name.rstrip("_"), args, result)):
        return Call(*arithmetic, {}, reads, creates)
    if not creates:
        return Call(getattr(Tensor if name.endswith("_") else torch, name, operator), args, kwargs, reads)
    if name in ("clone", "_to_copy"):
        return Call(Tensor.copy_, [result, args[0]], {}, reads, creates)
    if operator.__name__.removesuffix(".default") in _FREQUENT:
        return Call(getattr(torch, name), args, kwargs | {"out": result}, reads, creates)
    if writer := _writer(operator):
        outputs = [argument.name for argument in writer._schema.arguments if argument.is_out]
        if len(outputs) == len(creates):
            return Call(writer._op, args, kwargs | dict(zip(outputs, creates, strict=True)), reads, creates)
    return Call(_compute_and_copy, [creates, operator._op, *args], kwargs, reads, creates)


def link(calls: Sequence[Call], results: Any) -> list[Kernel]:
    """Kernels that update `results`, and have the same effects as `calls`."""
    calls = _without_constants(calls)
    homes = _share_memory(calls, _addresses(tensors_in(results)))

    def relocated(tensor: Tensor) -> Tensor:
        home = homes.get(_address(tensor), tensor.untyped_storage())
        return tensor.new_empty(0).set_(home, tensor.storage_offset(), tensor.shape, tensor.stride())

    kernels: list[Kernel] = []
    for call in calls:
        args, kwargs = tree_map_only(Tensor, relocated, (call.args, call.kwargs))
        if isinstance(call.function, np.ufunc):
            args = [np.asarray(each) for each in args]
        kernels.append(partial(call.function, *args, **kwargs))
    return kernels


def _in_numpy(name: str, args: Sequence[Any], result: Any) -> tuple[np.ufunc, list[Any]] | None:
    """A ufunc that gives the same bits, with its arguments."""
    ufunc = _NUMPY.get(name)
    if name == "pow" and not isinstance(args[1], Tensor):
        ufunc, args = _POWERS.get(args[1]), args[:1]
    if ufunc is None or len(args) != ufunc.nin or result.dtype not in _FLOATS:
        return None
    if any(tensor.dtype != result.dtype for tensor in tensors_in(args)):
        return None
    operands = [each if isinstance(each, Tensor) else np.array(each, _FLOATS[result.dtype]) for each in args]
    return ufunc, [*operands, result]


def _writer(operator: Any) -> Any:
    """The overload that takes the same inputs and writes its results to given tensors, if there is one."""
    packet, inputs = operator.overloadpacket, operator._schema.arguments
    for overload in (getattr(packet, name) for name in packet.overloads()):
        own = [argument for argument in overload._schema.arguments if not argument.is_out]
        if overload._schema.is_mutable and list(map(_signature, own)) == list(map(_signature, inputs)):
            return overload
    return None


def _signature(argument: Any) -> tuple[str, str]:
    return argument.name, str(argument.type)


def _without_constants(calls: Sequence[Call]) -> list[Call]:
    """Such as the first gradients of a backward pass, which the first run has left in place."""
    changed = _addresses(tensor for call in calls if not call.creates for tensor in call.reads)
    constants, kept = set[int](), []
    for call in calls:
        created = _addresses(call.creates)
        if created and not created & changed and _addresses(call.reads) <= constants:
            constants |= created
        else:
            kept.append(call)
    return kept


def _share_memory(calls: Sequence[Call], kept: set[int]) -> dict[int, torch.UntypedStorage]:
    """A home for each new tensor, by its address. It takes over from one that is done with, so as to stay in cache."""
    used = [_addresses([*call.reads, *call.creates]) for call in calls]
    last_use = {address: index for index, addresses in enumerate(used) for address in addresses}
    homes, vacant = dict[int, torch.UntypedStorage](), defaultdict[int, list[torch.UntypedStorage]](list)
    for index, call in enumerate(calls):
        for own in (tensor.untyped_storage() for tensor in call.creates if _address(tensor) not in kept):
            homes[own.data_ptr()] = vacant[own.nbytes()].pop() if vacant[own.nbytes()] else own
        for address in used[index]:
            if address in homes and last_use[address] == index:
                vacant[homes[address].nbytes()].append(homes[address])
    return homes


def _compute_and_copy(outputs: Sequence[Tensor], operator: Any, /, *args: Any, **kwargs: Any) -> None:
    values = operator(*args, **kwargs)
    values = [values] if isinstance(values, Tensor) else [value for value in values if value is not None]
    for output, value in zip(outputs, values, strict=True):
        output.copy_(value)


def _address(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def _addresses(tensors: Iterable[Tensor]) -> set[int]:
    return set(map(_address, tensors))
