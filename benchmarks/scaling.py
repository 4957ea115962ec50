"""How the cost of training grows with bits, envs, candidates and steps. Each row is a process of its own."""

import json
import sys
from collections.abc import Iterator
from typing import Any

from benchmarks.tools import measure, print_table

SERIES: list[tuple[str, dict[str, Any], str, list[int]]] = [
    ("bitflip", {"max_env_step": 100_000}, "env.n_bits", [20, 80, 320]),
    ("bitflip", {"max_env_step": 100_000}, "env.collector_env_num", [8, 64, 512]),
    ("bitflip", {"eval_every": 5_000}, "max_env_step", [100_000, 1_000_000]),
    (
        "recsim_slateq",
        {"env.slate_size": 10, "max_env_step": 30_000, "env.n_evaluator_episode": 512},
        "env.num_candidates",
        [20, 100, 500],
    ),
]


def rows() -> Iterator[list[str]]:
    for config, shared, key, values in SERIES:
        first = None
        for value in values:
            overrides = {
                "env.stop_value": None,
                "eval_every": 10**9,
                "env.n_evaluator_episode": 16,
                **shared,
                key: value,
            }
            run = measure("benchmarks.scaling", config, json.dumps(overrides))
            cost = (run["train_seconds"] - run["eval_seconds"]) / run["env_steps"]
            first = first or cost
            yield [config, f"`{key}={value}`", f"{cost * 1e6:.1f}", f"{cost / first:.2f}x", f"{run['megabytes']:.0f}"]


if __name__ == "__main__":
    if len(sys.argv) > 1:
        import ding_ext

        print(json.dumps(ding_ext.train(sys.argv[1], json.loads(sys.argv[2]))))
    else:
        print_table(["Config", "Setting", "µs per env step", "Against the first", "Peak MB"], rows())
