"""The `data` section of a config that learns from a control log."""

from typing import Annotated, Literal

from pydantic import Field

from ding_ext.core.settings import Fact, Names, Settings
from ding_ext.tables import TableSettings

Ends = Literal["terminated", "truncated"]


class ControlColumns(Settings):
    """A name that is None means the column named like the setting."""

    episode: str | Names | None = None  # the id, such as a day, or [line,day]. Without it, one long history
    step: str | Names | None = None  # a number or a time that orders the steps, evenly spaced, or [date,clock]
    obs: Names | None = None  # names, with * for any text. None: obs or obs_*
    action: Names | None = None  # None: action or action_*
    reward: str | None = None  # what followed the action. Without it or a cost, the log is cloned
    cost: str | None = None  # in place of a reward, a column to keep low. It is used only if named here
    terminated: str | None = None  # 1 where an episode really ended
    truncated: str | None = None  # 1 where an episode was only cut short. None: truncated or timeout
    ignore: Names = ()  # columns to leave out


class ControlDataSettings(TableSettings):
    section = "data."
    path: Annotated[str, Fact.RESUMABLE]  # a CSV or Parquet file, or a Minari dataset's folder
    columns: ControlColumns = ControlColumns()  # your own names for the columns
    gaps: Literal["refuse", "split"] = "refuse"  # split: missing steps cut the episode there
    ends: Annotated[Ends | None, Fact.RESUMABLE] = None  # where no column says: whether episodes ended or were cut
    holdout: Annotated[float, Field(ge=0, lt=1)] = 0.2  # with no simulator, the share of episodes kept for the estimate
