"""A learner's greedy policy as one ONNX file, checked against the policy itself."""

import contextlib
import io
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gym import spaces
from torch import Tensor, nn

from ding_ext.core.encoding import Numbers, OneHots, Picture, Segment
from ding_ext.core.errors import ConfigError, RunError, describe
from ding_ext.core.imports import import_extra, quiet
from ding_ext.core.protocols import VectorEnv
from ding_ext.core.spaces import ACTION_MASK, leaf_spaces
from ding_ext.core.trees import Tree, at_path, clear_rows, take
from ding_ext.policies import Learner, Policy
from ding_ext.policies.networks import Network
from ding_ext.runs.files import atomic
from ding_ext.training.stepping import checked_reset, checked_step

_CHECK_ENVS, _CHECK_STEPS = 8, 32
_TIES = 0.01  # the share of discrete actions that may differ, where rounding settles a tie another way


class GreedyPolicy(nn.Module):
    """From the leaves of an observation, and any memory, to the action and the next memory."""

    def __init__(self, learner: Learner) -> None:
        super().__init__()
        self._learner = learner
        self.paths = [path for path, _ in leaf_spaces(learner.task.observation_space)]
        holders = learner.networks.weights.values()
        self.networks = nn.ModuleList(holder.module for holder in holders if isinstance(holder, Network))

    def forward(self, *inputs: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        learner, leaves = self._learner, dict(zip(self.paths, inputs, strict=False))
        blocks = [_encode(segment, leaves[segment.path]) for segment in learner.inputs.encoder.segments]
        mask = leaves[(ACTION_MASK,)] != 0 if (ACTION_MASK,) in leaves else None
        return learner.greedy_action(learner.inputs.read(torch.cat(blocks, 1)), mask, *inputs[len(self.paths) :])


def export_policy(policy: Policy, make_envs: Callable[[int], VectorEnv], path: Path) -> dict[str, list[str]]:
    """Returns the names of the file's inputs and outputs."""
    if path.suffix.lower() != ".onnx":
        raise ConfigError(f"-o {path} must end in .onnx.")
    if not isinstance(policy, Learner):
        raise ConfigError(f"{type(policy).__name__} cannot be exported: it is not a Learner with networks of ours.")
    if type(policy).greedy_action is Learner.greedy_action:
        name = policy.name or type(policy).__name__
        raise ConfigError(f"{name} cannot be exported: it has no greedy_action, which would choose in torch alone.")
    import_extra("onnx", "onnx")
    runtime = import_extra("onnxruntime", "onnx")
    policy, module = policy.for_evaluation(0, noise=False), GreedyPolicy(policy)
    with contextlib.closing(make_envs(_CHECK_ENVS)) as envs:
        checked_reset(envs, 0)
        memory = policy.compute_actions(envs.obs)[1].get("state")
        outputs = ["action"] if memory is None else ["action", "next_state"]
        names = _input_names(module.paths, policy.task.observation_space, memory is not None)
        model = _trace(module, _feed(module, names, envs.obs, memory), outputs)
        options = runtime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        try:
            session = runtime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        except Exception as error:
            raise ConfigError(f"This policy cannot be exported: onnxruntime refuses it. {describe(error)}") from error
        used = [node.name for node in session.get_inputs()]

        def act(obs: Tree, memory: np.ndarray | None) -> np.ndarray:
            feed = _feed(module, names, obs, memory)
            return session.run(None, {name: feed[name] for name in used})

        _check(policy, envs, act, None if memory is None else np.zeros_like(memory))
    with atomic(path) as file:
        file.write(model)
    return {"inputs": used, "outputs": outputs}


def _encode(segment: Segment, leaf: Tensor) -> Tensor:
    """`segment.encode`, in torch."""
    if isinstance(segment, Picture):
        return leaf.float().permute(segment.axes).flatten(1)
    flat = leaf.unsqueeze(-1).flatten(1)
    if isinstance(segment, Numbers):
        return flat.float() * torch.from_numpy(segment.scale) + torch.from_numpy(segment.shift)
    if not isinstance(segment, OneHots):
        raise TypeError(f"{type(segment).__name__} has no form in torch")
    indices = torch.minimum(flat.float() - torch.tensor(segment.first).float(), torch.tensor(segment.sizes - 1).float())
    owner = np.repeat(np.arange(len(segment.sizes)), segment.sizes)  # of each column
    code = np.arange(segment.width) - segment.offsets[owner]
    return (indices.clamp(min=0)[:, torch.from_numpy(owner)] == torch.from_numpy(code).float()).float()


def _input_names(paths: list[Any], space: spaces.Space, has_memory: bool) -> list[str]:
    """A Dict's own keys, with dots where they nest. `obs` leads any other, and a key that is taken or a number."""
    taken = {"action", "state", "next_state"} if has_memory else {"action"}
    names = [".".join(map(str, path)) for path in paths]
    plain = isinstance(space, spaces.Dict)
    names = [
        name if plain and name not in taken and not name.isdigit() else f"obs.{name}".rstrip(".") for name in names
    ]
    return [*names, "state"] if has_memory else names


def _feed(module: GreedyPolicy, names: list[str], obs: Tree, memory: np.ndarray | None) -> dict[str, np.ndarray]:
    arrays = [np.array(at_path(obs, path)) for path in module.paths] + ([] if memory is None else [memory])
    return {name: x.astype(np.float32) if x.dtype.kind == "f" else x for name, x in zip(names, arrays, strict=True)}


def _trace(module: GreedyPolicy, feed: dict[str, np.ndarray], outputs: list[str]) -> bytes:
    example, file = tuple(map(torch.from_numpy, feed.values())), io.BytesIO()
    batch = {name: {0: "batch"} for name in (*feed, *outputs)}
    options: dict[str, Any] = dict(input_names=list(feed), output_names=outputs, dynamic_axes=batch, opset_version=17)
    try:
        with quiet(), torch.no_grad():
            module.eval()(*example)  # so that nothing is first computed, and cached, under the trace
            torch.onnx.export(module, example, file, dynamo=False, **options)  # type: ignore[arg-type]
    except Exception as error:
        raise ConfigError(f"This policy cannot be exported. {describe(error).splitlines()[0]}") from error
    return file.getvalue()


def _check(policy: Learner, envs: VectorEnv, act: Callable[..., Any], memory: np.ndarray | None) -> None:
    """Plays the policy, and asks the file about each observation, in batches of two sizes."""
    wrong = []
    for _ in range(_CHECK_STEPS):
        actions, extras = policy.compute_actions(envs.obs, memory)
        for rows in slice(None), slice(1):
            try:
                found = act(take(envs.obs, rows), None if memory is None else memory[rows])
            except Exception as error:
                raise RunError(f"The exported policy fails, so nothing was written. {describe(error)}") from error
            wrong.append(_differs(found[0], actions[rows]))
            if memory is not None:
                wrong.append(_differs(found[1], extras["state"][rows]))
        memory = clear_rows(extras.get("state"), checked_step(envs, actions).done)
    share = np.concatenate(wrong).mean()
    if share > (0 if actions.dtype.kind == "f" else _TIES):
        raise RunError(
            f"The exported policy differs from the real one in {share:.0%} of its actions, so nothing was written. "
            "An encoder must not branch on its input, and a strategy must be greedy in the TEST phase."
        )


def _differs(found: np.ndarray, expected: np.ndarray) -> np.ndarray:
    if found.shape != expected.shape:
        return np.ones(len(expected), bool)
    tolerance = 1e-3 * max(abs(expected).max(), 1) if expected.dtype.kind == "f" else 0
    return ~(abs(found - expected) <= tolerance).reshape(len(found), -1).all(1)
