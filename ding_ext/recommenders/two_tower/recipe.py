"""What `policy.type=auto` picks for a log with a large catalogue, or with sessions of one step."""

from typing import Any

_PASSES, _LEAST_PASSES, _UPDATES_PER_PASS = 6, 2, 80
_ENOUGH_DRAWS = 5_000_000  # later passes improve only the weights that all rows share, which have settled by then
_SMALLEST_BATCH, _MOST_ROWS_IN_A_BATCH = 32, 4096


def recipe(steps: int, slots: int) -> dict[str, Any]:
    """For a log with so many `steps` to learn from. An estimate is dear, so there is one, at the end."""
    batch_size = min(max(steps // _UPDATES_PER_PASS, _SMALLEST_BATCH), max(_MOST_ROWS_IN_A_BATCH // slots, 256))
    passes = min(max(_ENOUGH_DRAWS // steps, _LEAST_PASSES), _PASSES)
    policy = {"type": "two_tower", "learn": {"batch_size": batch_size}}
    return {"max_env_step": passes * steps, "eval_every": 10**9, "env": {"collector_env_num": 256}, "policy": policy}
