"""An ONNX graph that gives no ordinary action for a row with a NaN or an infinity in it."""

from typing import Any

import numpy as np
from gym import spaces

from ding_ext.core.columns import fields_of


def guarded(content: bytes, actions: spaces.Space | None = None) -> bytes:
    """Such a row gets `_no_action`, and keeps its memory. The call fails where `actions` leave no value spare."""
    import onnx
    from onnx import TensorProto, helper, numpy_helper

    model = onnx.load_from_string(content)
    graph, real = model.graph, (TensorProto.FLOAT16, TensorProto.FLOAT, TensorProto.DOUBLE)
    if not (inputs := [port.name for port in graph.input if port.type.tensor_type.elem_type in real]):
        return content

    def node(kind: str, *sources: str, **attributes: Any) -> str:
        graph.node.append(helper.make_node(kind, sources, [f"/guard/{len(graph.node)}"], **attributes))
        return str(graph.node[-1].output[0])

    def constant(value: Any) -> str:
        return node("Constant", value=numpy_helper.from_array(np.asarray(value)))

    zeros = [node("Cast", node("Flatten", node("Sub", x, x)), to=TensorProto.FLOAT) for x in inputs]  # or else NaN
    is_bad = node("IsNaN", node("ReduceSum", node("Concat", *zeros, axis=1), constant([1]), keepdims=0))
    if actions is not None and not all(_has_spare(field.space) for field in fields_of(actions)):
        is_bad = node("Gather", constant([False]), node("Cast", is_bad, to=TensorProto.INT64))  # out of bounds if true
    for port in graph.output:
        kind, unguarded = port.type.tensor_type, rename(graph, port.name, f"/{port.name}/unguarded")
        spare = _no_action(helper.tensor_dtype_to_np_dtype(kind.elem_type))
        wide = helper.np_dtype_to_tensor_dtype(spare.dtype)  # Where takes few dtypes
        rows = node("Reshape", is_bad, constant([-1] + [1] * (len(kind.shape.dim) - 1)))
        instead = node("Cast", "state", to=wide) if port.name == "next_state" else constant(spare)
        chosen = node("Where", rows, instead, node("Cast", unguarded, to=wide))
        graph.node.append(helper.make_node("Cast", [chosen], [port.name], to=kind.elem_type))
    return bytes(model.SerializeToString())


def rename(graph: Any, old: str, new: str) -> str:
    """In the nodes, and not in the ports."""
    for node in graph.node:
        for names in node.input, node.output:
            names[:] = [new if name == old else name for name in names]
    return new


def _no_action(dtype: np.dtype) -> np.ndarray:
    """Not -1 for whole numbers, which is an index in Python."""
    if dtype.kind in "iu":
        return np.array(np.iinfo(dtype).min or np.iinfo(dtype).max, dtype).astype(np.int64)
    return np.array(np.nan) if dtype.kind == "f" else np.array("", object) if dtype.kind == "O" else np.array(0)


def _has_spare(leaf: spaces.Space) -> bool:
    highest = leaf.high if isinstance(leaf, spaces.Box) else leaf.nvec - 1 if hasattr(leaf, "nvec") else 1
    spare = _no_action(leaf.dtype)
    return leaf.dtype.itemsize > 2 or not np.any((getattr(leaf, "low", 0) <= spare) & (spare <= highest))
