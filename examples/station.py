"""A SimPy model of a charging station, and the rule that runs it. It knows nothing of ding_ext: see docs/models.md."""

import numpy as np
import simpy

CHARGERS, HOURS = 4, 168


def first_come(obs):
    """Accepts every booking. `obs` is the number of free chargers, the fee offered and the hours asked for."""
    return 1


class Station:
    def __init__(self, rng, rule=first_come):
        self.rng, self.rule, self.takings = rng, rule, 0.0
        self.clock = simpy.Environment()
        self.chargers = simpy.Resource(self.clock, CHARGERS)

    def run(self):
        """Plays a week, and returns its takings."""
        self.clock.process(self.arrivals())
        self.clock.run(until=HOURS)
        return self.takings

    def book(self, fee):
        self.takings += fee

    def arrivals(self):
        while True:
            yield self.clock.timeout(self.rng.exponential(0.5))
            self.clock.process(self.visit(fee=self.rng.uniform(2, 30), hours=self.rng.uniform(0.5, 8)))

    def visit(self, fee, hours):
        free = CHARGERS - self.chargers.count
        if free and self.rule([free, fee, hours]):
            with self.chargers.request() as request:
                yield request
                self.book(fee)
                yield self.clock.timeout(hours)


if __name__ == "__main__":
    print(np.mean([Station(np.random.default_rng(seed)).run() for seed in range(200)]))
