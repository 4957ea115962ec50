"""Playing episodes with a fixed policy, and what they show: intervals, verdicts and the choice of weights."""
