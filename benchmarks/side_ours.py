"""Our side of a race: TASK SEED LIMIT CONFIG, which may be `auto`."""

import sys
from typing import Any

from benchmarks.referee import Referee
from ding_ext.sources import resolve
from ding_ext.training.process import torch_threads


def main(task: str, seed: int, limit: float, config: str) -> None:
    source = {"env": {"type": "gymnasium", "env_id": task}, "policy": {"type": "auto"}}
    source = source if config == "auto" else config
    overrides = {"seed": seed} | ({"env.n_bits": int(task)} if task.isdigit() else {})
    trainer = resolve(source, overrides).make_trainer()
    referee, greedy = Referee(task, seed, limit), trainer.policy.for_evaluation(0)

    def act(obs: Any, memory: Any) -> tuple[Any, Any]:
        actions, extras = greedy.compute_actions(obs, memory)
        return actions, extras.get("state")

    def proceed() -> bool:
        referee.check(trainer.env_steps, act)
        return True

    with torch_threads(1):
        referee.start()
        if config == "auto":  # its look at the env counts too, so it is repeated now that the imports are done
            resolve(source, overrides)
        trainer.start(None)
        trainer.run(proceed, None)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), float(sys.argv[3]), sys.argv[4])
