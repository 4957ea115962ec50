"""What SimulationEnv adds to a decision, beside the same model calling its rule directly."""

import time
from collections.abc import Callable, Iterator
from types import SimpleNamespace

import numpy as np
from gymnasium import spaces

import ding_ext
from benchmarks.tools import print_table
from examples.station import Station, first_come

EPISODES, REPEATS = 50, 9


def plain_loop(agent, rng):
    for hour in range(200):
        agent.reward(agent.decide(rng.random(3), time=hour), served=1)


def simpy_model(agent, rng):
    station = Station(rng, rule=lambda obs: agent.decide(obs, time=station.clock.now))
    station.book = agent.reward
    station.run()


def directly(model: Callable) -> int:
    """Plays the episodes, and counts their decisions."""
    seeds, decisions = np.random.default_rng(0), []
    agent = SimpleNamespace(
        decide=lambda obs, time: decisions.append(time) or first_come(obs), reward=lambda amount, **info: None
    )
    for _ in range(EPISODES):
        model(agent, np.random.default_rng(seeds.integers(2**63)))
    return len(decisions)


def as_an_env(model: Callable) -> int:
    env, decisions = ding_ext.SimulationEnv(model, spaces.Box(0, 30, (3,)), spaces.Discrete(2)), 0
    for episode in range(EPISODES):
        obs, ended = env.reset(seed=None if episode else 0)[0], False
        while not ended:
            obs, _, ended, _, _ = env.step(first_come(obs))
            decisions += 1
    return decisions


def microseconds(play: Callable[[Callable], int], model: Callable) -> float:
    began = time.process_time()
    decisions = play(model)
    return (time.process_time() - began) * 1e6 / decisions


def rows() -> Iterator[list[str]]:
    for name, model in ("A plain loop", plain_loop), ("The SimPy station", simpy_model):
        pairs = [[microseconds(play, model) for play in (directly, as_an_env)] for _ in range(REPEATS)]
        direct, ours = np.median(pairs, 0)
        yield [name, f"{direct:.1f} µs", f"{ours:.1f} µs", f"{ours - direct:.1f} µs", f"{ours / direct:.2f}x the time"]


if __name__ == "__main__":
    print_table(["Model", "A decision, directly", "Through SimulationEnv", "Added", "Ratio"], rows())
