"""The `data` section of a config: where a log is, and what its columns are called."""

from typing import Annotated, Literal

from pydantic import Field

from ding_ext.core.settings import Fact, Names, Settings
from ding_ext.tables import TableSettings

Propensity = Literal["conditional", "marginal", "uniform"]


class Columns(Settings):
    """A name that is None means the column named like the setting, where the log has one."""

    session: str | None = None  # the session's id. Without it, each row is a session of one step
    step: str | None = None  # a number or an ISO time that orders a session's steps
    time: str | None = None  # a number or an ISO time. None: timestamp, time or date, or a step that is a time
    user: str | None = None  # the person's id, for the hold-out and the intervals. None: user, user_id or user_email
    item: str | None = None  # the item's id
    position: str | None = None  # the item's rank in the slate, empty for a candidate that was not shown
    click: str | None = None  # 0 or 1. Without it, a reward other than 0 is a click
    reward: str | None = None  # what the shown item earned. Without it, a click earns 1
    propensity: str | None = None  # the chance that this item got this position
    user_features: Names | None = None  # names, with * for any text. None: user_*
    item_features: Names | None = None  # None: item_*, or the item's id if there are none
    response_features: Names | None = None  # what is known after showing an item. None: response_*, or the reward
    categorical: Names = ()  # features to read as categories, beside text and names that end in _id
    ignore: Names = ()  # columns to leave out


class DataSettings(TableSettings):
    section = "data."
    path: Annotated[str, Fact.RESUMABLE]  # a CSV or Parquet file. A resume may find the same log in another place
    columns: Columns = Columns()  # your own names for the columns
    propensity: Propensity = "conditional"  # conditional: given the positions before it. uniform: if no column
    holdout: Annotated[float, Field(ge=0, lt=1)] = 0.2  # with no simulator, the share that is kept for the estimate
    holdout_by: Literal["time", "user", "session"] | None = None  # None: the first of these that the log has
    catalogue: Literal["run", "log"] = "run"  # whose items a policy picks from, in `estimate`
