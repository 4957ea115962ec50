"""The record of a run's evaluations: metrics.jsonl, TensorBoard events and the learning curve."""

import contextlib
import json
import math
import shutil
import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event
from tensorboardX.proto.summary_pb2 import Summary

from ding_ext.core.imports import quiet
from ding_ext.runs.files import append_line, atomic, naming_write_errors, write_text
from ding_ext.runs.folder import RunFolder


class MetricsLog:
    """Starts from `rows` and drops whatever else the files hold, so a resumed run repeats no line."""

    def __init__(self, folder: RunFolder, rows: Sequence[Mapping[str, Any]]) -> None:
        self._folder, self.rows = folder, list(rows)
        write_text(folder.metrics, "".join(json.dumps(row) + "\n" for row in rows))
        with naming_write_errors(folder.events):
            shutil.rmtree(folder.events, ignore_errors=True)
            folder.events.mkdir()
            # The plain writer: SummaryWriter's thread would hide a full disk, and is slow to close.
            self._events = EventsWriter(str(folder.events / "events"))
        for row in rows:
            self._write_event(row)

    def add(self, row: Mapping[str, Any]) -> None:
        row = {name: np.asarray(value).item() for name, value in row.items() if value is not None}
        row = {name: value for name, value in row.items() if math.isfinite(value)}  # JSON has no NaN
        append_line(self._folder.metrics, json.dumps(row))
        self.rows.append(row)
        self._write_event(row)

    def close(self) -> None:
        with contextlib.suppress(OSError):  # every event was flushed, or its failure reported
            self._events.close()

    def draw(self, title: str, result: Mapping[str, Any]) -> None:
        from matplotlib.figure import Figure  # half a second, so not at start-up

        figure = Figure(figsize=(6.4, 4), layout="constrained")
        axes = figure.subplots()
        endless = not any("eval_return_mean" in row for row in self.rows)
        y = "eval_reward_per_step" if endless else "eval_return_mean"
        rows = [row for row in self.rows if y in row]
        steps, mean = ([row[name] for row in rows] for name in ("env_steps", y))
        low, high = ([row.get(end, row[y]) for row in rows] for end in ("eval_return_low", "eval_return_high"))
        axes.plot(steps, mean, marker=".", label="evaluation, with its 95% interval")
        axes.fill_between(steps, low, high, alpha=0.25, linewidth=0)
        if (baseline := result.get("baseline_return_mean")) is not None and result["baseline"] != "random":
            axes.axhline(baseline, color="0.3", linestyle=":", label="baseline")
        if trained := [(row["env_steps"], row["train_return_mean"]) for row in self.rows if "train_return_mean" in row]:
            axes.plot(*np.transpose(trained), marker=".", linewidth=1, label="training, with exploration")
        axes.set(xlabel="env steps", ylabel="reward a step" if endless else "return", xlim=(0, None))
        axes.legend(frameon=False)
        axes.set_title(title, parse_math=False)
        axes.grid(alpha=0.3)
        with atomic(self._folder.curve) as file, quiet():  # about glyphs that the font lacks
            figure.savefig(file, format="png")

    def _write_event(self, row: Mapping[str, Any]) -> None:
        values = [Summary.Value(tag=name, simple_value=value) for name, value in row.items()]
        with naming_write_errors(self._folder.events):
            self._events.write_event(Event(wall_time=time.time(), step=row["env_steps"], summary=Summary(value=values)))
            self._events.flush()
