"""What an ONNX file says of itself."""

import json
from collections.abc import Mapping, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from ding_ext.core.columns import names_of
from ding_ext.core.protocols import Task

T = TypeVar("T")


def with_metadata(
    content: bytes,
    task: Task | None,
    names: Sequence[Sequence[str]],
    ranges: Mapping[str, np.ndarray],
    result: Mapping[str, Any],
) -> bytes:
    """`names` are the user's, for the observation and the action. Without a `task`, each port is one number."""
    import onnx

    model = onnx.load_from_string(content)
    graph, evidence = model.graph, {key: result.get(key) for key in ("baseline", "gain", "gain_low", "gain_high")}
    if Path(str(evidence["baseline"])).is_absolute():  # the file travels, and its maker's folders should not
        evidence["baseline"] = Path(str(evidence["baseline"])).name
    inputs, actions = ({port.name: [port.name] for port in ports} for ports in (graph.input, graph.output))
    actions.pop("next_state", None)
    # These have one number for each of any number of items.
    of_items = {
        x.name for x in (*graph.input, *graph.output) if x.type.tensor_type.shape.dim[-1].dim_param.endswith("_length")
    }
    if task is not None:
        inputs |= _by_port(names_of(task.observation_space, "obs", names[0]), graph.input, "obs")
        actions |= _by_port(names_of(task.action_space, "action", names[1]), graph.output, "action")
    for named in inputs, actions:
        named |= {name: [name] for name in of_items if len(named.get(name, ())) > 1}
    limits = {}
    for name, ends in _by_port(ranges, graph.input, "obs").items():
        low, high = (ends.min(), ends.max()) if name in of_items else ends
        limits[name] = {"low": low.tolist(), "high": high.tolist()}
    described = {"inputs": inputs, "actions": actions, "ranges": limits or None, "evidence": evidence}
    plain = {"verdict": result.get("verdict", "not_shown"), "version": metadata.version("ding_ext")}
    onnx.helper.set_model_props(model, {key: json.dumps(value) for key, value in described.items()} | plain)
    return bytes(model.SerializeToString())


def _by_port(by_key: Mapping[str, T], ports: Sequence[Any], whole: str) -> dict[str, T]:
    """A port is named by its key, which `whole` may lead."""
    names = [port.name for port in ports]
    spelled = {led if (led := f"{whole}.{key}".rstrip(".")) in names else key: value for key, value in by_key.items()}
    return {name: spelled[name] for name in names if name in spelled}
