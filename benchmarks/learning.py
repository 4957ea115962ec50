"""What each config learns: python -m benchmarks.learning [PREFIX ...] runs the claims whose config starts so."""

import argparse
import tempfile
from collections.abc import Iterator
from statistics import median
from typing import Any, NamedTuple

import ding_ext
from benchmarks.tools import print_table
from ding_ext.settings.overrides import parse_overrides


class Claim(NamedTuple):
    config: str
    overrides: str = ""
    episodes: int = 1000
    seeds: int = 3
    tested_with: dict[str, Any] | None = None
    env: str | None = None

    def __str__(self) -> str:
        return " ".join(filter(None, [self.config, self.env and f"--env {self.env}", self.overrides]))


GOOGLE = {"env.type": "RecSim-v1"}
KEY_CORRIDOR = "env.env_id=MiniGrid-KeyCorridorS3R3-v0"
CLAIMS = [
    Claim("bitflip", seeds=5),
    Claim("bitflip", "policy.her=None max_env_step=2e5"),
    Claim("bitflip_50"),
    Claim("bitflip_large"),
    Claim("cartpole_ppo", episodes=100),
    Claim("cartpole_dqn", episodes=100),
    Claim("pendulum_td3", episodes=100),
    Claim("pendulum_ppo", episodes=100),
    Claim("recsim_slateq", episodes=500, tested_with=GOOGLE),
    Claim("recsim_slateq", "policy.discount_factor=0 max_env_step=2e5", 500, tested_with=GOOGLE),
    Claim("recsim_dqn", episodes=500, tested_with=GOOGLE),
    Claim("dmc_cartpole_td3", episodes=10),
    Claim("bsuite_catch"),
    Claim("bsuite_deep_sea", episodes=5),
    Claim("bsuite_deep_sea", "policy.exploration=e_greedy max_env_step=2e5", 5),
    Claim("bsuite_deep_sea", "env.bsuite_id=deep_sea/20 max_env_step=5e5", 5),
    Claim("popgym_memory", episodes=100),
    Claim("popgym_memory", "policy.model.recurrent=False max_env_step=2e5", 100),
    Claim("popgym_memory", "max_env_step=1e5 env.n_evaluator_episode=200", env="bsuite/memory_len/9"),
    Claim("popgym_memory", "max_env_step=3e5 env.n_evaluator_episode=200", env="bsuite/memory_len/15"),
    Claim("minigrid_curiosity", episodes=100),
    Claim("minigrid_curiosity", f"{KEY_CORRIDOR} max_env_step=2.5e5", 100),
    Claim("minigrid_curiosity", f"{KEY_CORRIDOR} max_env_step=2.5e5 policy.curiosity=None", 100),
    Claim("stock_bitflip_dqn"),
    Claim("stock_dmc_sac", episodes=10),
]


def rows(claims: list[Claim]) -> Iterator[list[str]]:
    for claim in claims:
        results, returns = [], []
        for seed in range(claim.seeds):
            with tempfile.TemporaryDirectory() as folder:
                overrides = parse_overrides(claim.overrides.split()) | {"seed": seed}
                results.append(ding_ext.train(claim.config, overrides, folder, env=claim.env))
                returns.append(ding_ext.evaluate(folder, claim.tested_with, episodes=claim.episodes).eval_return_mean)
        yield [
            f"`{claim}`",
            f"{median(returns):.4g}",
            f"{min(returns):.4g} to {max(returns):.4g}",
            f"{claim.seeds} x {claim.episodes}",
            f"{median(result.env_steps for result in results):,.0f}",
            f"{median(result.train_seconds for result in results):.1f}",
        ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefixes", nargs="*", default=[""])
    prefixes = tuple(parser.parse_args().prefixes)
    chosen = [claim for claim in CLAIMS if str(claim).startswith(prefixes)]
    print_table(
        ["Config and overrides", "Return", "Range", "Seeds x episodes", "Env steps", "Training s"], rows(chosen)
    )
