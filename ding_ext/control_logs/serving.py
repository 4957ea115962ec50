"""Serving a policy in its log's own terms, where columns of that log held text."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ding_ext.control_logs.log import listed
from ding_ext.control_logs.record import Record
from ding_ext.core.trees import Tree
from ding_ext.policies import Policy
from ding_ext.policies.base import Extras
from ding_ext.serving.guard import rename
from ding_ext.tables.names import fold


class InLogTerms(Policy):
    """`act` takes and gives the log's texts. `compute_actions` takes their one-hots, and gives their indices."""

    def __init__(self, policy: Policy, record: Record) -> None:
        self._policy, self._record, self.task = policy, record, policy.task

    def compute_actions(self, obs: Tree, state: Tree = None) -> tuple[Tree, Extras]:
        return self._policy.compute_actions(obs, state)

    def for_evaluation(self, seed: int) -> Policy:
        return InLogTerms(self._policy.for_evaluation(seed), self._record)

    def act(self, obs: Any, action_mask: Any = None) -> Any:
        """`obs` has a value for each column: in the run's order, or by name."""
        columns, labels, names, row = _obs_columns(self._record), self._record.labels, self._record.names[1], []
        if isinstance(obs, Mapping) or hasattr(obs, "keys"):
            obs = [{fold(name): x for name, x in obs.items()}.get(name) for name in columns]
        if len(obs := np.ravel(np.array(obs, object))) != len(columns) or None in obs:
            raise ValueError(f"`act` takes a value for each of {listed(columns)}.")
        for name, value in zip(columns, obs, strict=True):
            if name in labels and value not in labels[name]:
                raise ValueError(f"{name} is {value!r}, but the log has only {listed(labels[name])}.")
            row += [value == text for text in labels[name]] if name in labels else [value]
        action = super().act(row, action_mask)
        if not labels.keys() & names:
            return action
        parts = [
            labels[name][int(x)] if name in labels else x
            for name, x in zip(names, np.ravel(action).tolist(), strict=True)
        ]
        return parts if parts[1:] else parts[0]


def with_texts(content: bytes, record: Record) -> tuple[bytes, dict[str, list[str]]]:
    """An exported policy, with an input or an output for each column on a side that has text, and their names."""
    import onnx
    from onnx import TensorProto, numpy_helper
    from onnx.helper import make_node, make_opsetid, make_tensor_value_info

    model, labels = onnx.load_from_string(content), record.labels
    graph, obs, actions = model.graph, _obs_columns(record), record.names[1]

    def constant(array: Any) -> str:
        graph.initializer.append(numpy_helper.from_array(np.array(array), name := f"/texts/{len(graph.initializer)}"))
        return name

    def replace(ports: Any, columns: list[str]) -> str:
        """Returns the name by which the graph now knows the port that there was."""
        old = ports.pop().name
        kinds = [TensorProto.STRING if name in labels else TensorProto.FLOAT for name in columns]
        ports.extend(make_tensor_value_info(name, kind, ["batch"]) for name, kind in zip(columns, kinds, strict=True))
        return rename(graph, old, f"/all/{old}")

    before, after = [], []
    if labels.keys() & obs:
        for name in obs:
            if texts := labels.get(name):  # any other text gets an index that makes Gather fail
                table: Any = {"keys_strings": texts, "values_int64s": range(len(texts)), "default_int64": len(texts)}
                before.append(make_node("LabelEncoder", [name], [f"/index/{name}"], domain="ai.onnx.ml", **table))
                before.append(
                    make_node(
                        "Gather", [constant(np.eye(len(texts), dtype=np.float32)), f"/index/{name}"], [f"/in/{name}"]
                    )
                )
            else:
                before.append(make_node("Unsqueeze", [name, constant([1])], [f"/in/{name}"]))
        before.append(make_node("Concat", [f"/in/{name}" for name in obs], [replace(graph.input, obs)], axis=1))
    if labels.keys() & actions:
        after.append(make_node("Flatten", [replace(graph.output, actions)], ["/out"]))
        for index, name in enumerate(actions):
            after.append(make_node("Gather", ["/out", constant(index)], [f"/out/{name}"], axis=1))
            if name in labels:
                after.append(make_node("Cast", [f"/out/{name}"], [f"/index/{name}"], to=TensorProto.INT64))
                after.append(make_node("Gather", [constant(np.array(labels[name], object)), f"/index/{name}"], [name]))
            else:
                after.append(make_node("Cast", [f"/out/{name}"], [name], to=TensorProto.FLOAT))
    nodes = [*before, *graph.node, *after]
    graph.CopyFrom(onnx.helper.make_graph(nodes, graph.name, graph.input, graph.output, graph.initializer))
    model.opset_import.append(make_opsetid("ai.onnx.ml", 3))
    return model.SerializeToString(), {
        "inputs": [x.name for x in graph.input],
        "outputs": [x.name for x in graph.output],
    }


def _obs_columns(record: Record) -> list[str]:
    owners = {f"{name}={text}": name for name, texts in record.labels.items() for text in texts}
    return list(dict.fromkeys(owners.get(name, name) for name in record.names[0]))
