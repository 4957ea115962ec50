"""From what a config says under `policy.exploration` to a parameter object that fits the learner."""

from collections.abc import Mapping
from typing import Annotated, Any

from gym import spaces
from pydantic import BeforeValidator, SerializeAsAny

from ding_ext.core.errors import ConfigError, suggest
from ding_ext.exploration.base import ExplorationParameters, ExplorationPolicy, Needs, import_strategy

STRATEGIES = {
    "greedy": "ding_ext.exploration:Greedy",
    "e_greedy": "ding_ext.exploration:EGreedy",
    "categorical": "ding_ext.exploration:Categorical",
    "boltzmann": "ding_ext.exploration:Boltzmann",
    "bootstrapped": "ding_ext.exploration:Bootstrapped",
    "ucb": "ding_ext.exploration:UCB",
    "additive_noise": "ding_ext.exploration:AdditiveNoise",
    "continuous_entropy": "ding_ext.exploration:ContinuousEntropy",
    "truncated_normal": "ding_ext.exploration:TruncatedNormal",
    "ou_process": "ding_ext.exploration:OUProcess",
    "parameter_noise": "ding_ext.exploration:ParameterNoise",
}


def short_name(path: str) -> str:
    return next((name for name, known in STRATEGIES.items() if known == path), path)


def strategy_named(name: str, setting: str) -> type[ExplorationPolicy]:
    if ":" not in name and name not in STRATEGIES:
        raise ConfigError(f"{setting}={name} is neither a strategy nor module:Class. {suggest(name, STRATEGIES)}")
    return import_strategy(STRATEGIES.get(name, name))


def resolve_exploration(value: Any, prefix: str = "") -> ExplorationParameters:
    """Reads a parameter object, a dict with `path`, a short name or "module:Class"."""
    if isinstance(value, ExplorationParameters):
        value = dict(value)
    settings = dict(value) if isinstance(value, Mapping) else {"path": value}
    where = prefix or "exploration"
    if "path" not in settings:
        raise ConfigError(f"{where} needs a path that names the strategy. {suggest('', STRATEGIES)}")
    name = str(settings["path"])
    return strategy_named(name, where).parameters_class.parse({**settings, "path": STRATEGIES.get(name, name)}, prefix)


def _resolve_field(value: Any) -> ExplorationParameters:
    return resolve_exploration(value)


ExplorationSetting = Annotated[SerializeAsAny[ExplorationParameters], BeforeValidator(_resolve_field)]


def check_fit(params: ExplorationParameters, offered: Needs, action_space: spaces.Space, learner: str) -> None:
    """Refuses a strategy that needs what `learner` cannot give on this action space."""
    offered &= Needs.possible_on(action_space)
    if not params.strategy_class().needs & offered:
        fitting = [name for name, path in STRATEGIES.items() if import_strategy(path).needs & offered]
        raise ConfigError(
            f"policy.exploration={short_name(params.path)} does not fit {learner} on {action_space}. "
            f"These do: {', '.join(fitting)}."
        )
