"""The candidates for a task that has a row of observations and an action for each of many items."""

from ding_ext.auto.evidence import Evidence
from ding_ext.plan.source import Candidate


def candidates(seen: Evidence) -> list[Candidate]:
    """The likeliest first. None where the spaces show no items."""
    return []
