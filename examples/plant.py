"""A two-zone oven, and a history of how its operators ran it: python -m examples.plant history.csv."""

import csv
import datetime
import sys

import gymnasium
import numpy as np

TARGET, STEPS = 180.0, 48  # degrees; half hours in a day


class Oven(gymnasium.Env):
    """A step costs its squared distance from the target, and its gas. Heat drifts from the front zone to the back."""

    observation_space = gymnasium.spaces.Box(0, 400, (3,))  # front, back, and the load that is about to go in
    action_space = gymnasium.spaces.Box(0, 100, (2,))  # each zone's burner, in percent

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.zones, self.steps = self.np_random.normal(TARGET, 5, 2), 0
        return self._observe(), {}

    def step(self, burners):
        drift = 0.2 * (self.zones[0] - self.zones[1]) * np.array([-1, 1])
        loss = 0.1 * (self.zones - 20) + self.load * np.array([1, 0.3])
        self.zones = self.zones + 0.4 * burners + drift - loss + self.np_random.normal(0, 2, 2)
        self.steps += 1
        cost = np.square(self.zones - TARGET).sum() + 0.1 * np.sum(burners)
        return self._observe(), -float(cost), False, self.steps == STEPS, {}

    def _observe(self):
        self.load = self.np_random.uniform(0, 10)
        return np.float32([*self.zones, self.load])


def thermostat(obs):
    return np.array([52.5, 44]) + 1.2 * (TARGET - obs[:2])


def operator(obs):
    """Nobody sets a burner exactly, and that variation is what there is to learn from."""
    return (thermostat(obs) + np.random.normal(0, 5, 2)).clip(0, 100)  # noqa: NPY002


def write_history(path, days=300):
    oven, first = Oven(), datetime.datetime(2025, 1, 1)
    with open(path, "w", newline="") as file:  # noqa: PTH123
        rows = csv.writer(file)
        rows.writerow(["day", "time", "front", "back", "load", "burner_front", "burner_back", "profit"])
        for day in range(days):
            obs, _ = oven.reset(seed=day)
            for step in range(STEPS):
                time, burners = first + datetime.timedelta(days=day, minutes=30 * step), operator(obs)
                after, profit, *_ = oven.step(burners)
                rows.writerow([time.date(), time, *(f"{number:.2f}" for number in (*obs, *burners, profit))])
                obs = after


if __name__ == "__main__":
    write_history(sys.argv[1])
