"""The `data` section of a config: where a log is, and what its columns are called."""

from typing import Annotated, Literal

from pydantic import Field

from ding_ext.core.settings import Names, Settings
from ding_ext.datasets import TableSettings


class Columns(Settings):
    """A name that is None means the column named like the setting, where the log has one."""

    session: str | None = None  # the session's id. Without it, each row is a session of one step
    step: str | None = None  # a number or an ISO time that orders a session's steps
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
    columns: Columns = Columns()  # your own names for the columns
    propensity: Literal["conditional", "marginal"] = "conditional"  # conditional: given the positions before it
    holdout: Annotated[float, Field(gt=0, lt=1)] = 0.2  # with no simulator, the share of sessions kept for evaluation
