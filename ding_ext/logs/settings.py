"""The `data` section of a config: where a log is, and what its columns are called."""

from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from ding_ext.core.settings import Settings

Patterns = tuple[str, ...]


class Columns(Settings):
    """A name that is None means the column named like the setting, where the log has one."""

    session: str | None = None  # the session's id. Without it, each row is a session of one step
    step: str | None = None  # a number or an ISO time that orders a session's steps
    item: str | None = None  # the item's id
    position: str | None = None  # the item's rank in the slate, empty for a candidate that was not shown
    click: str | None = None  # 0 or 1. Without it, a reward other than 0 is a click
    reward: str | None = None  # what the shown item earned. Without it, a click earns 1
    propensity: str | None = None  # the chance that this item got this position
    user_features: Patterns | None = None  # names, with * for any text. None: user_*
    item_features: Patterns | None = None  # None: item_*, or the item's id if there are none
    response_features: Patterns | None = None  # what is known after showing an item. None: response_*, or the reward
    categorical: Patterns = ()  # features to read as categories, beside text and names that end in _id
    ignore: Patterns = ()  # columns to leave out

    @field_validator("user_features", "item_features", "response_features", "categorical", "ignore", mode="before")
    @classmethod
    def _one_name_will_do(cls, names: Any) -> Any:
        return [names] if isinstance(names, str) else names


class DataSettings(Settings):
    path: str  # a CSV or Parquet file
    columns: Columns = Columns()  # your own names for the columns
    propensity: Literal["conditional", "marginal"] = "conditional"  # conditional: given the positions before it
    encoding: str = "utf-8"  # of a CSV file
    decimal: Literal[".", ","] = "."  # the decimal mark of a CSV file
    holdout: Annotated[float, Field(gt=0, lt=1)] = 0.2  # with no simulator, the share of sessions kept for evaluation
