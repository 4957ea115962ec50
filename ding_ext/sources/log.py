"""What all logs share as sources: a `data` section, and perhaps a simulator that only judges."""

from abc import abstractmethod
from pathlib import Path
from typing import Any, ClassVar

from ding_ext.core.errors import ConfigError
from ding_ext.evaluation.evaluator import Evaluator
from ding_ext.plan.request import Request
from ding_ext.plan.source import Plan, Source
from ding_ext.policies import Policy
from ding_ext.policies.rule import is_rule
from ding_ext.settings.loading import plain
from ding_ext.sources.env import EnvSource
from ding_ext.tables import TableSettings
from ding_ext.tables.settings import NO_SIMULATOR

_NEED_EPISODES = "baseline", "env.stop_value", "env.track", "env.limits", "env.test_kwargs"


class LogSource(Source):
    """Its file is read only when it is needed, which for a stored run may be never."""

    settings_class: ClassVar[type[TableSettings]]
    settings: Any  # of that class
    simulator: EnvSource | None = None

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        settings = self.settings_class.parse(request.data or {}, "data")
        self.settings = settings.model_copy(update={"path": str(Path(settings.path).expanduser().absolute())})
        self.sections = {"data": plain(self.settings)}
        if request.is_for_di_engine:
            raise ConfigError(f"policy.type={request.learner} cannot learn from a log. Use policy.type=auto.")
        for key in "env_manager.overlap", "demonstrations":
            if request.given(key):
                raise ConfigError(f"{key} needs envs to step, and a run on a log steps none.")
        if is_rule(request.settings.init_from):
            raise ConfigError("init_from names a rule, but a run on a log starts from the log's own behaviour.")
        if request.given("env.type") != NO_SIMULATOR:
            self.use(EnvSource(request))
            return
        for key in _NEED_EPISODES:
            if request.given(key) not in (None, "random", [], {}):
                raise ConfigError(f"{key} needs episodes to play, and this run has only a log. Name an env with --env.")

    def use(self, simulator: EnvSource) -> None:
        self.simulator, self.task = simulator, simulator.task
        self.sections |= simulator.sections

    @abstractmethod
    def describe(self) -> list[str]:
        """Sentences on what each column was taken for, and on how much the actions vary."""

    @abstractmethod
    def held_out_judge(self, plan: Plan) -> Evaluator:
        """With no simulator, a part of the log is kept for that."""

    def judge(self, plan: Plan, baseline: Policy | None = None, episodes: int | None = None) -> Evaluator:
        return self.simulator.judge(plan, baseline, episodes) if self.simulator else self.held_out_judge(plan)

    def test_judge(self, plan: Plan, baseline: Policy | None = None, episodes: int | None = None) -> Evaluator | None:
        return self.simulator.test_judge(plan, baseline, episodes) if self.simulator else None


def simulator_of(plan: Plan) -> EnvSource:
    source = plan.source.simulator if isinstance(plan.source, LogSource) else plan.source
    if not isinstance(source, EnvSource):
        raise ConfigError("This run learned from a log, and has no simulator. Name one, as in env=NAME.")
    return source
