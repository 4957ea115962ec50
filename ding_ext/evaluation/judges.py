"""The evaluator that guides learning, and the one that gives the verdict if that is another."""

from collections.abc import Callable
from typing import NamedTuple

from ding_ext.evaluation.allowance import Allowance
from ding_ext.evaluation.episodes import Metrics
from ding_ext.evaluation.evaluator import Evaluator
from ding_ext.policies import Policy


class Judges(NamedTuple):
    usual: Evaluator
    test: Evaluator | None  # on what the user has held out. It picks nothing

    def conclude(self, policy: Policy, seed: int, allowance: Callable[[float], Allowance]) -> Metrics:
        """`allowance` gives a share of what is left."""
        metrics = self.usual.conclude(policy, seed, allowance(1.0 if self.test is None else 0.4))
        if self.test is None:
            return metrics
        in_sample = {f"in_sample_{key}": metrics.get(key) for key in ("gain", "gain_low", "gain_high")}
        return self.test.conclude(policy, seed, allowance(1.0)) | in_sample
