"""The settings that all learners share."""

from typing import Annotated, Any, Literal

from pydantic import Field

from ding_ext.core.settings import Count, NonNegative, Positive, Probability, Search, Settings, Share
from ding_ext.exploration import ExplorationSetting, Schedule
from ding_ext.policies.base import PolicySettings
from ding_ext.policies.curiosity import CuriositySetting
from ding_ext.policies.networks.mlp import Activation

MAX_LAYERS = 100
Beta = Annotated[float, Field(ge=0, lt=1)]
Widths = Annotated[tuple[Count, ...], Field(max_length=MAX_LAYERS)]


class MLPSettings(Settings):
    encoder_hidden_size_list: Widths = (64, 64)  # the hidden layers; [] gives a linear model
    activation: Activation = "relu"  # of the hidden layers
    init_scale: Positive = 1.0  # weights start uniform within init_scale / sqrt(fan-in)
    rescale_inputs: bool = True  # bounded observations to [-1, 1]; turn it off for sparse ones
    layer_norm: bool = False  # before each hidden layer's activation


class ModelSettings(MLPSettings):
    recurrent: bool = False  # PPO only: the last hidden layer becomes a GRU, which is the policy's memory
    encoder: str | None = None  # module:factory of your own torch module, which the hidden layers follow
    encoder_kwargs: dict[str, Any] = {}  # for that factory, after the observation space
    grid_codes: Annotated[int, Field(ge=2, le=256)] | None = None  # reads integer grids as one-hots of so many codes

    def model_post_init(self, context: Any) -> None:
        if self.encoder is None and self.encoder_kwargs:
            raise ValueError("encoder_kwargs needs an encoder")
        if self.encoder is not None and self.grid_codes is not None:
            raise ValueError("an encoder gets observations as the env gives them, so set grid_codes=None")


class LearnSettings(Settings):
    batch_size: Annotated[int, Field(ge=1, le=65_536), Search("64,128,256,512")] = 128  # rows in an update
    optimizer: Literal["adam", "muon"] = "adam"  # muon costs more for each update, and often needs far fewer
    learning_rate: Annotated[Positive, Search("log:1e-4..1e-1")] = 1e-3  # one rate serves both optimisers
    learning_rate_factor: Schedule | None = None  # multiplies the learning rate, by env steps, whatever the budget
    anneal: bool = False  # a run settles: that rate, and PPO's entropy_weight, follow the share of the budget left
    betas: tuple[Beta, Beta] = (0.9, 0.999)  # the decay of the gradient's mean, and of its square
    weight_decay: NonNegative = 0.0  # decoupled, as in AdamW
    grad_clip_value: Positive | None = None  # the largest gradient norm
    weight_averaging: Share | None = None  # acts by an average of the weights, which moves this share per update


class CollectSettings(Settings):
    n_sample: Count = 256  # env steps between rounds of updates


class NetworkSettings(PolicySettings):
    """Of any algorithm with networks."""

    discount_factor: Annotated[Probability, Search("0.95,0.98,0.99,0.995")] = 0.99  # times the env's own discount
    normalize_rewards: bool = False  # divides rewards by the running spread of discounted returns
    model: MLPSettings = MLPSettings()
    learn: LearnSettings = LearnSettings()
    collect: CollectSettings = CollectSettings()
    exploration: ExplorationSetting | None = None  # None: the learner's own choice for the action space


class LearnerSettings(NetworkSettings):
    """Of one that reads observations as rows of numbers."""

    normalize_observations: bool = False  # standardises real-valued observations by running statistics
    relative_goals: bool = False  # with that, the networks read the desired goal less the achieved one
    model: ModelSettings = ModelSettings()
    curiosity: CuriositySetting | None = None  # a bonus for novel observations
