"""DI-engine's own hindsight example as a side of a race: BITS SEED LIMIT. Only its evaluator is replaced."""

import sys
from typing import Any

import numpy as np
import torch

from benchmarks.referee import Referee
from ding_ext.core.imports import quiet


def main(bits: int, seed: int, limit: float) -> None:
    from dizoo.bitflip.entry import bitflip_dqn_main as example

    referee = Referee(str(bits), seed, limit)

    def evaluate(evaluator: Any, save: Any, train_iter: int, envstep: int) -> tuple[bool, None]:
        def act(obs: np.ndarray, memory: None) -> tuple[np.ndarray, None]:
            outputs = evaluator._policy.forward(dict(enumerate(torch.from_numpy(obs))))
            return np.array([output["action"].item() for output in outputs.values()]), None

        if envstep == 0:
            referee.start()
        referee.check(envstep, act)
        return False, None

    # Changed in place, since compile_config knows this class by identity.
    example.InteractionSerialEvaluator.eval = evaluate
    example.InteractionSerialEvaluator.should_eval = lambda *_: True
    config = example.bitflip_her_dqn_config
    config.env.n_bits = config.policy.model.action_shape = bits
    config.policy.model.obs_shape = 2 * bits
    torch.set_num_threads(1)
    example.main(config, seed)


if __name__ == "__main__":
    with quiet():
        main(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]))
