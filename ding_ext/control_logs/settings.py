"""The `data` section of a config that learns from a control log."""

from typing import Annotated

from pydantic import Field

from ding_ext.core.settings import Fact, Names, Settings
from ding_ext.tables import TableSettings


class ControlColumns(Settings):
    """A name that is None means the column named like the setting."""

    episode: str | None = None  # the episode's id, such as a day or a batch
    step: str | None = None  # a number, or a date and time, that orders an episode's steps, evenly spaced
    obs: Names | None = None  # names, with * for any text. None: obs or obs_*
    action: Names | None = None  # None: action or action_*
    reward: str | None = None  # what followed the action. Without it, the log is cloned
    terminated: str | None = None  # 1 where an episode really ended. Without it, each was only cut short
    ignore: Names = ()  # columns to leave out


class ControlDataSettings(TableSettings):
    section = "data."
    path: Annotated[str, Fact.RESUMABLE]  # a CSV or Parquet file, or a Minari dataset's folder
    columns: ControlColumns = ControlColumns()  # your own names for the columns
    holdout: Annotated[float, Field(ge=0, lt=1)] = 0.2  # with no simulator, the share of episodes kept for the estimate
