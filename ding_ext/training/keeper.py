"""Keeping a race in the run folder. The folder is the leader's, and carries the others until they are out."""

import time
from collections.abc import Mapping
from typing import Any

from ding_ext.evaluation.episodes import Metrics
from ding_ext.runs.checkpoints import save_checkpoint
from ding_ext.runs.files import write_text
from ding_ext.runs.folder import RunFolder
from ding_ext.runs.trust import sign
from ding_ext.settings import text
from ding_ext.settings.run import FORMAT, RACE
from ding_ext.training.race import Race
from ding_ext.training.run import Checkpoint, Run

_SAVING_SHARE = 0.05  # the timer waits longer if saves would take more of the run's time than this


class Keeper:
    def __init__(self, folder: RunFolder, race: Race) -> None:
        self._folder, self._race, self._names = folder, race, list[str]()
        self._period = race.leader.settings.checkpoint_seconds
        self._next_save = time.perf_counter() + self._period
        self.can_resume = False
        self._write_config()

    @property
    def is_due(self) -> bool:
        return time.perf_counter() >= self._next_save

    def save(self, counters: Metrics, history: Mapping[str, Any], envs_intact: bool) -> None:
        def state(run: Run) -> Checkpoint:
            return run.checkpoint(counters) | {"trainer": run.trainer.snapshot(envs_intact)}

        began, race, leader = time.perf_counter(), self._race, self._race.leader
        last = state(leader) | dict(history)
        if len(race.standings) > 1:
            rest = [run for run in race.runs.values() if run is not leader]
            others = {run.name: state(run) | {"best": run.best, "format": FORMAT} for run in rest}
            last[RACE] = race.state_dict() | {"leader": leader.name, "others": others, "best": leader.best}
        files = [(self._folder.best, leader.best or leader.checkpoint(counters)), (self._folder.last, last)]
        # The small file first, in case the disk fills. But not where last.pt is missing or is another run's.
        is_the_same_run = self._folder.last.exists() and self._names[0] == leader.name
        for path, content in files if is_the_same_run else reversed(files):
            save_checkpoint(path, content)
        self._write_config()
        self.can_resume, took = last["trainer"] is not None, time.perf_counter() - began
        self._next_save = began + took + max(self._period, took / _SAVING_SHARE)

    def save_best(self) -> None:
        """Only beside its own config."""
        if (leader := self._race.leader).best is not None and self._names[0] == leader.name:
            save_checkpoint(self._folder.best, leader.best)

    def _write_config(self) -> None:
        leader, runs = self._race.leader, self._race.runs
        if self._names != (names := [leader.name, *runs]):
            field = {RACE: {name: run.config for name, run in runs.items()}} if len(runs) > 1 else {}
            write_text(self._folder.config, text.dump(leader.config | field))
            sign(self._folder)
            self._names = names
