"""DI-engine's DQN, exploring with one of our strategies."""

import functools
from typing import Any

import numpy as np
import torch
from ding.policy import DQNPolicy
from ding.policy.command_mode_policy_instance import DummyCommandModePolicy
from ding.utils import POLICY_REGISTRY, squeeze
from gym import spaces

from ding_ext.di_engine.models import FreshNoiseLinear, Heads, with_noisy_layers
from ding_ext.di_engine.random import seed_from_torch
from ding_ext.exploration import ExplorationPolicy, Needs, RunPhase, check_fit, resolve_exploration


@POLICY_REGISTRY.register("explore_dqn")
class ExploreDQNPolicy(DQNPolicy):
    """`exploration` takes the place of `other.eps`.

    Each env has a strategy of its own, because DI-engine's managers hand over whichever envs are ready.
    """

    config = dict(type="explore_dqn", exploration="e_greedy")
    _params: Any

    def _create_model(self, cfg: Any, model: Any = None) -> torch.nn.Module:
        self._space = spaces.Discrete(squeeze(cfg.model.action_shape))
        self._params = resolve_exploration(cfg.exploration, "policy.exploration")
        check_fit(self._params, Needs.VALUES | Needs.NOISY_VALUES | Needs.HEADS, self._space, "explore_dqn")
        self._rng = np.random.default_rng(seed_from_torch())
        make, needs = functools.partial(super()._create_model, cfg, model), self._params.strategy_class().needs
        self._heads = self._params.architecture_num_q_heads if Needs.HEADS in needs else 0
        if not self._heads:
            return with_noisy_layers(make(), self._params.sigma) if Needs.NOISY_VALUES in needs else make()
        if model is not None:
            raise ValueError("A strategy with heads builds several networks, so it cannot take a ready `model`.")
        return Heads(make, self._heads, self._params.prior_scale)

    def _init_learn(self) -> None:
        super()._init_learn()
        if self._heads:  # the target counts one update for each head
            self._target_model._update_kwargs["freq"] *= self._heads

    def _forward_learn(self, data: list[dict[str, Any]]) -> dict[str, Any]:
        if not self._heads:
            return super()._forward_learn(data)
        results = []
        for head in range(self._heads):
            self._model.active = self._target_model._model.active = head
            results.append(super()._forward_learn([_weighted_for(head, transition) for transition in data]))
        return {name: np.mean([result[name] for result in results], axis=0).tolist() for name in results[0]}

    def _init_collect(self) -> None:
        super()._init_collect()
        self._strategies: dict[int, ExplorationPolicy] = {}
        self._env_steps = 0

    def _forward_collect(self, data: dict[int, Any], **_: Any) -> dict[int, Any]:
        outputs = {}
        for env, obs in data.items():
            if env not in self._strategies:
                self._strategies[env] = self._params.build(self._space, self._rng)
            self._strategies[env].steps, self._env_steps = self._env_steps, self._env_steps + 1
            outputs[env] = self._act(obs, self._strategies[env])
        return outputs

    def _reset_collect(self, data_id: list[int] | None = None) -> None:
        for env, strategy in self._strategies.items():
            if data_id is None or env in data_id:
                strategy.reset()

    def _process_transition(self, obs: Any, policy_output: dict[str, Any], timestep: Any) -> dict[str, Any]:
        transition = super()._process_transition(obs, policy_output, timestep)
        if self._heads:
            shared = self._rng.random(self._heads) < self._params.bootstrapped_data_sharing_probability
            transition["heads"] = torch.from_numpy(shared).float()
        return transition

    def _init_eval(self) -> None:
        self._tester = self._params.build(self._space, self._rng.spawn(1)[0])
        self._tester.change_phase(RunPhase.TEST)

    def _forward_eval(self, data: dict[int, Any]) -> dict[int, Any]:
        return {env: self._act(obs, self._tester) for env, obs in data.items()}

    @torch.no_grad()
    def _act(self, obs: Any, strategy: ExplorationPolicy) -> dict[str, torch.Tensor]:
        for module in self._model.modules():
            module.training = isinstance(module, FreshNoiseLinear) and strategy.phase is RunPhase.TRAIN
        batch = torch.as_tensor(obs)[None].to(self._device, torch.float32)
        values = (self._model.all_heads(batch) if self._heads else self._model(batch)["logit"])[0].cpu()
        return {"logit": values, "action": torch.tensor([strategy.get_action(values.numpy())[0]])}


def _weighted_for(head: int, transition: dict[str, Any]) -> dict[str, Any]:
    share = transition["heads"][head]
    # With prioritised replay, DQN takes its weights from these keys instead.
    importance: dict[str, Any] = {key: transition[key] * share for key in ("IS", "priority_IS") if key in transition}
    return {**transition, "weight": share, **importance}


@POLICY_REGISTRY.register("explore_dqn_command")
class ExploreDQNCommandPolicy(ExploreDQNPolicy, DummyCommandModePolicy):
    pass
