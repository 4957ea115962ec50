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


def _history(days):
    oven, first = Oven(), datetime.datetime(2025, 1, 1)
    for day in range(days):
        obs, _ = oven.reset(seed=day)
        for step in range(STEPS):
            time, burners = first + datetime.timedelta(days=day, minutes=30 * step), operator(obs)
            after, profit, *_ = oven.step(burners)
            yield time, [*obs, *burners, profit]
            obs = after


def write_history(path, days=300):
    with open(path, "w", newline="") as file:  # noqa: PTH123
        rows = csv.writer(file)
        rows.writerow(["day", "time", "front", "back", "load", "burner_front", "burner_back", "profit"])
        rows.writerows([time.date(), time, *(f"{x:.2f}" for x in numbers)] for time, numbers in _history(days))


def write_export(path, days=300):
    """As a historian gives it: with a title, decimal commas, placeholders, an outage now and then, and repeats."""
    with open(path, "w", newline="") as file:  # noqa: PTH123
        rows = csv.writer(file, delimiter=";")
        rows.writerow(["Oven 2, half-hourly"])
        rows.writerow(["Day", "Time", "Front", "Back", "Load", "Burner front", "Burner back", "Cost"])
        for index, (time, (*numbers, profit)) in enumerate(_history(days)):
            cells = [f"{x:.2f}".replace(".", ",") for x in (*numbers, -profit)]
            cells[0] = {700: "-9999", 1500: "Bad Input"}.get(index % 1800, cells[0])
            copies = {1000: 0, 1001: 0, 2000: 2}.get(index % 2400, 1)
            rows.writerows([[f"{time:%d.%m.%Y}", f"{time:%H:%M}", *cells]] * copies)


if __name__ == "__main__":
    write_history(sys.argv[1])
