"""An algorithm's networks by name, with their targets, averages and optimisers."""

import copy
import math
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from ding_ext.core.errors import ConfigError, Diverged
from ding_ext.core.randomness import spawn
from ding_ext.core.state import Stateful
from ding_ext.policies.base import Weights, check_weights
from ding_ext.policies.networks import MLP, OPTIMIZERS, Adam, Architecture, Network, select_device
from ding_ext.policies.networks.recording import Recorder
from ding_ext.policies.parts.inputs import finite
from ding_ext.policies.settings import NetworkSettings

Batch = Mapping[str, Tensor]  # on the device, with observations and rewards normalised
Step = TypeVar("Step", bound=Callable[..., dict[str, float]])
_RECORDABLE: set[Callable[..., Any]] = set()


def recordable(gradient_step: Step) -> Step:
    """Lets a class's `gradient_step` run from a recording. A subclass, which may change anything, is not recorded.

    The step takes noise and changing numbers from `fresh`, and reports tensors by `metric`. It may branch on the
    settings, and on whether `learn.actor_update_freq` divides the count of updates.
    """
    _RECORDABLE.add(gradient_step)
    return gradient_step


def _is_recordable(method: Any) -> bool:
    function = getattr(method, "__func__", None)
    return function in _RECORDABLE and function in vars(type(method.__self__)).values()


def _obstacle_to_recording(settings: NetworkSettings) -> str | None:
    if getattr(settings.model, "encoder", None) is not None:
        return "the user's encoder, whose Python may do anything"
    if settings.normalize_rewards and getattr(settings, "target_clip", None) is not None:
        return "a target_clip that follows the scale of the rewards"
    return None


class Networks(Stateful):
    saved = ("updates", "losses")

    def __init__(self, settings: NetworkSettings, seed: int) -> None:
        self.device, self._model, self._seed = select_device(settings.cuda), settings.model, seed
        self._learn: Any = settings.learn
        self.weights: dict[str, Stateful] = {}  # the networks, and any statistics that acting needs
        self.optimizers: list[Adam] = []
        self.targets: list[tuple[Network, Network]] = []  # each copy, with the network that it follows
        self.averages: list[tuple[Network, Network]] = []
        self._scheduled: list[Adam] = []
        self.budget_left, self.deadline = 1.0, math.inf
        self.updates, self.losses = 0, dict[str, float]()
        self.recorder = Recorder(_obstacle_to_recording(settings))
        self._acting = Recorder(self.recorder.obstacle)

    def generator(self, name: str) -> np.random.Generator:
        """For the first weights of a module."""
        return spawn(self._seed, name)

    def mlp(self, name: str, outputs: int, **options: Any) -> MLP:
        """As `policy.model` describes it, with first weights that follow `name`. `options` are of Architecture."""
        model = self._model
        shared: dict[str, Any] = dict(
            hidden=model.encoder_hidden_size_list,
            activation=model.activation,
            layer_norm=model.layer_norm,
            gain=model.init_scale,
        )
        return MLP(Architecture(outputs=outputs, **shared | options), self.generator(name))

    def add(self, name: str, module: nn.Module) -> Network:
        """Makes any module a part of the weights."""
        if name in self.weights:
            raise ConfigError(f"Two sets of weights are named {name!r}. Give each its own name.")
        self.weights[name] = network = Network(module, self.device)
        return network

    def optimizer(self, network: Network, learning_rate: float | None = None) -> Adam:
        """As `policy.learn` describes it, or plain Adam at a fixed `learning_rate`."""
        learn = self._learn
        if learning_rate is None:
            options = learn.learning_rate, learn.betas, learn.weight_decay, learn.grad_clip_value
            self._scheduled.append(optimizer := OPTIMIZERS[learn.optimizer](network, *options))
        else:
            optimizer = Adam(network, learning_rate)
        self.optimizers.append(optimizer)
        return optimizer

    def target(self, network: Network) -> Network:
        """A copy that `update_targets` moves after `network`."""
        self.targets.append((network.clone(), network))
        return self.targets[-1][0]

    def average(self, network: Network) -> Network:
        """What acts in the TEST phase in the place of `network`: its running average, if the settings ask."""
        if self._learn.weight_averaging is None:
            return network
        name = f"average_{len(self.averages)}" if self.averages else "average"
        self.averages.append((self.add(name, copy.deepcopy(network.module)), network))
        return self.averages[-1][0]

    def check_use(self, learner: str, attributes: Mapping[str, Any]) -> None:
        """Refuses a module that would start afresh, unnoticed, in a resume, and a setting that would be ignored."""
        known = {weight for part in self.parts().values() if isinstance(part, Network) for weight in part.parameters}
        for name, value in attributes.items():
            module = value.module if isinstance(value, Network) else value
            weights = module.parameters() if isinstance(module, nn.Module) else ()
            if any(weight.requires_grad and weight not in known for weight in weights):
                raise ConfigError(
                    f"{learner}.{name} is a module that would not be saved. Pass it to "
                    "self.add_network(name, module), or freeze it with requires_grad_(False)."
                )
        if self._learn.weight_averaging is not None and not self.averages:
            raise ConfigError(
                f"policy.type={learner} keeps no average of its weights. Set policy.learn.weight_averaging=None."
            )

    @property
    def annealing(self) -> float:
        return self.budget_left if self._learn.anneal else 1.0

    def learning_rate(self, env_steps: int) -> float:
        """Its schedule knows nothing of the budget, and annealing nothing else."""
        schedule = self._learn.learning_rate_factor
        return self._learn.learning_rate * (1.0 if schedule is None else schedule.value(env_steps)) * self.annealing

    def act(self, forward: Callable[[Tensor], Tensor], obs: Tensor, testing: bool) -> np.ndarray:
        """`forward(obs)`, which in training must be the same function every time, as it is then recorded."""
        with torch.no_grad():
            # Only where the updates are recorded, and never in TEST, where several threads may call a policy.
            if testing or not self.recorder.repeats:
                return finite(forward(obs))
            return finite(self._acting(lambda inputs: forward(inputs["obs"]), {"obs": obs})).copy()

    def update_targets(self, updates: int) -> None:
        theta, every = self._learn.target_theta, self._learn.target_update_freq
        if every is None or updates % every == 0:
            for target, online in self.targets:
                target.move_towards(online, theta if every is None else 1.0)

    def train(
        self, gradient_step: Callable[[Batch], dict[str, float]], batches: Iterable[Batch], env_steps: int
    ) -> dict[str, float]:
        """One round of updates. Returns its mean losses."""
        learn, history = self._learn, dict[str, list[float]]()
        for optimizer in self._scheduled:
            optimizer.network.set_training(True)
            optimizer.learning_rate = self.learning_rate(env_steps)
        recorded = _is_recordable(gradient_step)
        try:
            for batch in batches:
                self.updates += 1
                losses = self.recorder(gradient_step, batch, self._due()) if recorded else gradient_step(batch)
                for name, value in losses.items():
                    history.setdefault(name, []).append(float(value))
                for average, network in self.averages:  # it spans at most the latest tenth of the updates
                    average.move_towards(network, max(learn.weight_averaging, min(10 / self.updates, 1)))
                if time.perf_counter() > self.deadline:
                    break
        except FloatingPointError as error:
            raise Diverged(
                f"{error} at update {self.updates}. Lower policy.learn.learning_rate, or scale the rewards down."
            ) from None
        finally:
            for optimizer in self._scheduled:
                optimizer.network.set_training(False)
        losses = {name: sum(values) / len(values) for name, values in history.items()}
        self.losses |= losses
        return losses

    def _due(self) -> tuple[bool, ...]:
        """Whether this update is the actor's, and whether it copies the targets, counting all updates or those."""
        actor = getattr(self._learn, "actor_update_freq", 1)
        target = getattr(self._learn, "target_update_freq", None) or 1
        return tuple(self.updates % period == 0 for period in (actor, target, actor * target))

    def get_weights(self) -> Weights:
        states = {name: holder.state_dict() for name, holder in self.weights.items()}
        return {f"{name}.{key}": np.array(array) for name, state in states.items() for key, array in state.items()}

    def set_weights(self, weights: Mapping[str, np.ndarray]) -> None:
        check_weights(weights, self.get_weights())
        for name, holder in self.weights.items():
            holder.load_state_dict({key: np.array(weights[f"{name}.{key}"]) for key in holder.state_dict()})
        for target, online in self.targets:
            target.load_state_dict(online.state_dict())  # with any frozen weights, which `move_towards` skips

    def parts(self) -> dict[str, Stateful]:
        """All that a resume needs, by its name in a checkpoint."""
        optimizers = {f"optimizer {index}": optimizer for index, optimizer in enumerate(self.optimizers)}
        targets = {f"target {index}": target for index, (target, _) in enumerate(self.targets)}
        return {**self.weights, **optimizers, **targets}

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"parts": {name: part.state_dict() for name, part in self.parts().items()}}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        for name, part in self.parts().items():
            part.load_state_dict(state["parts"][name])
