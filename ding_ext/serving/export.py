"""A learner's greedy policy as one ONNX file, checked against the policy itself."""

import io
from typing import Any, Protocol, runtime_checkable

import numpy as np
import torch
from gym import spaces

from ding_ext.core.actions import Choices, choice_leaves
from ding_ext.core.conversion import fit
from ding_ext.core.errors import ConfigError, RunError, describe
from ding_ext.core.imports import import_extra, quiet
from ding_ext.core.protocols import Task
from ding_ext.core.serving import as_env_action
from ding_ext.core.spaces import ACTION_MASK, LARGEST_REAL_BOUND, ListSpace, mask_values, space_map
from ding_ext.core.trees import Tree, leaves, take, tree_map
from ding_ext.policies import Learner
from ding_ext.serving.greedy import GreedyPolicy
from ding_ext.serving.guard import guarded, rename

_CHECKS = (64, 3), (1, 1), (64, 0), (64, 17)  # rows, and the length of any list
_TIES = 0.01  # the share of actions that may differ, where rounding settles a tie between choices another way


@runtime_checkable
class HasOwnGraph(Protocol):
    """A policy that does not read its observations as a Learner's rows."""

    def greedy_module(self) -> Any:
        """Like a GreedyPolicy."""

    def plausible(self, obs: Tree) -> Tree:
        """Of made-up observations, for the check of the file."""


def export_policy(policy: Any) -> tuple[bytes, dict[str, list[str]]]:
    """The file's content, and the names of its inputs and outputs."""
    has_own_graph = isinstance(policy, HasOwnGraph)
    if not has_own_graph and not isinstance(policy, Learner):
        raise ConfigError(f"{type(policy).__name__} cannot be exported: it is not a Learner with networks of ours.")
    if not has_own_graph and type(policy).greedy_action is Learner.greedy_action:
        name = policy.name or type(policy).__name__
        raise ConfigError(f"{name} cannot be exported: it has no greedy_action, which would choose in torch alone.")
    policy, rng = policy.for_evaluation(0, noise=False), np.random.default_rng(0)
    example = _observations(policy, rng, *_CHECKS[0])
    memory = policy.compute_actions(example)[1].get("state")
    module = policy.greedy_module() if has_own_graph else GreedyPolicy(policy, has_memory=memory is not None)
    actions = policy.task.interface.action_space or policy.task.action_space
    model = guarded(trace(module, module.feed(example, memory)), actions)
    session = open_session(model)
    _check(policy, module, session, memory, rng)
    return model, {"inputs": [node.name for node in session.get_inputs()], "outputs": list(module.outputs)}


def open_session(model: bytes) -> Any:
    runtime = import_extra("onnxruntime", "onnx")
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        return runtime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    except Exception as error:
        raise ConfigError(f"This policy cannot be exported: onnxruntime refuses it. {describe(error)}") from error


def trace(module: Any, feed: dict[str, np.ndarray]) -> bytes:
    """Traced in the few dtypes that torch exports well. Casts at both ends give the file the spaces' own."""
    onnx = import_extra("onnx", "onnx")
    wide = [array if array.dtype == np.float64 else array.astype(_common(array.dtype)) for array in feed.values()]
    example, file = tuple(map(torch.from_numpy, wide)), io.BytesIO()
    axes = {name: {0: "batch"} for name in (*feed, *module.outputs)}
    axes |= {name: {0: "batch", 1: f"{name}_length"} for name in module.list_inputs}
    names: dict[str, Any] = dict(input_names=list(feed), output_names=list(module.outputs), dynamic_axes=axes)
    try:
        with quiet(), torch.no_grad():
            module.eval()(*example)  # so that nothing is first computed, and cached, under the trace
            torch.onnx.export(module, example, file, dynamo=False, opset_version=17, **names)  # type: ignore[arg-type]
    except Exception as error:
        raise ConfigError(f"This policy cannot be exported. {describe(error).splitlines()[0]}") from error
    model = onnx.load_from_string(file.getvalue())
    for port in model.graph.input:
        _give_dtype(model.graph, port, feed[port.name].dtype, is_input=True)
    for port in model.graph.output:
        _give_dtype(model.graph, port, module.outputs[port.name], is_input=False)
    return bytes(model.SerializeToString())


def _common(dtype: np.dtype) -> type:
    return np.float32 if dtype.kind == "f" else np.int64


def _give_dtype(graph: Any, port: Any, dtype: np.dtype, is_input: bool) -> None:
    from onnx import helper

    traced, own, inner = port.type.tensor_type.elem_type, helper.np_dtype_to_tensor_dtype(dtype), f"/{port.name}/cast"
    if traced == own:
        return
    rename(graph, port.name, inner)
    if is_input:
        graph.node.insert(0, helper.make_node("Cast", [port.name], [inner], to=traced))
    else:
        graph.node.append(helper.make_node("Cast", [inner], [port.name], to=own))
    port.type.tensor_type.elem_type = own


def _observations(policy: Learner, rng: np.random.Generator, rows: int, length: int) -> Tree:
    """A made-up batch from the spaces, so that no env is needed."""

    def draw(leaf: spaces.Space, count: int = rows) -> Any:
        if isinstance(leaf, ListSpace):
            one = Task(leaf.element, getattr(policy.task.action_space, "element", spaces.Tuple([])))
            lists = [_with_legal_masks(space_map(lambda x: draw(x, length), leaf.element), one) for _ in range(count)]
            return fit(leaf, lists, batch=(count,))
        shape = (count, *leaf.shape)
        if not isinstance(leaf, spaces.Box):
            choices = Choices(leaf)
            return choices.to_env(rng.integers(choices.sizes, size=(count, choices.count)))
        low, high = (
            bound.astype(float).clip(-LARGEST_REAL_BOUND, LARGEST_REAL_BOUND) for bound in (leaf.low, leaf.high)
        )
        values = np.where(high - low < LARGEST_REAL_BOUND, rng.uniform(low, high, shape), rng.standard_normal(shape))
        return (values if leaf.dtype.kind == "f" else values.round()).clip(leaf.low, leaf.high).astype(leaf.dtype)

    obs = space_map(draw, policy.task.observation_space)
    return policy.plausible(obs) if isinstance(policy, HasOwnGraph) else _with_legal_masks(obs, policy.task)


def _with_legal_masks(obs: Tree, task: Task) -> Tree:
    if (mask := mask_values(obs)) is None or not (discrete := choice_leaves(task.action_space)):
        return obs
    stuck = ~Choices.of(spaces.Tuple(list(discrete.values())), task.observation_space).legal(mask).any(2).all(1)
    for part in leaves(obs[ACTION_MASK]):
        part[stuck] = 1
    return obs


def _check(policy: Learner, module: GreedyPolicy, session: Any, memory: Any, rng: np.random.Generator) -> None:
    wrong, used = [], [node.name for node in session.get_inputs()]
    for rows, length in _CHECKS:
        obs = _observations(policy, rng, rows, length)
        state = None if memory is None else policy.compute_actions(obs)[1]["state"]
        actions, extras = policy.compute_actions(obs, state)
        task = policy.task._replace(interface=policy.task.interface._replace(discrete_shape=()))
        if isinstance(task.action_space, ListSpace):
            served = [each.rows for each in actions]
        else:
            served = [as_env_action(task, take(actions, np.s_[row:])) for row in range(rows)]
        expected = [
            *leaves(tree_map(lambda *parts: np.array(parts), *served)),
            *([] if state is None else [extras["state"]]),
        ]
        try:
            feed = module.feed(obs, state)
            found = session.run(None, {name: feed[name] for name in used})
        except Exception as error:
            raise RunError(f"The exported policy fails, so nothing was written. {describe(error)}") from error
        wrong.append(np.any([_differs(*pair) for pair in zip(found, expected, strict=True)], axis=0))
    share = np.concatenate(wrong).mean()
    if share > (_TIES if any(dtype.kind != "f" for dtype in module.outputs.values()) else 0):
        raise RunError(
            f"The exported policy differs from the real one in {share:.0%} of its actions, so nothing was written. "
            "An encoder must not branch on its input, and a strategy must be greedy in the TEST phase."
        )


def _differs(found: np.ndarray, expected: np.ndarray) -> np.ndarray:
    if found.shape != expected.shape:
        return np.ones(len(expected), bool)
    tolerance = 1e-3 * abs(expected).max(initial=1) if expected.dtype.kind == "f" else 0
    return ~(abs(found.astype(float) - expected) <= tolerance).all(tuple(range(1, found.ndim)))
