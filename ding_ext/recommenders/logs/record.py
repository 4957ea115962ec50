"""What a run's checkpoints keep of its log. Of the log's values, that is the catalogue alone."""

import dataclasses
import json
from typing import Any, Self

import numpy as np
import torch

from ding_ext.core.trees import take
from ding_ext.recommenders.logs.fingerprints import Fingerprints
from ding_ext.recommenders.logs.log import Log
from ding_ext.recommenders.logs.schema import Feature, Part, Schema
from ding_ext.recommenders.serving.ranker import Rows


@dataclasses.dataclass(frozen=True)
class Record:
    schema: Schema
    id_column: str
    ids: list[str]  # the catalogue
    items: Rows  # with each item's latest features
    learned: Fingerprints | None  # the steps that shaped the weights. None if they are not known

    @classmethod
    def of(cls, log: Log, learned: Fingerprints | None) -> Self:
        items = Rows.of(log.schema.parts["item"].space, take(log.items, log.latest), len(log.ids))
        return cls(log.schema, log.id_column, log.ids, items, learned)

    def state_dict(self) -> dict[str, Any]:
        return {
            "features": {name: [*map(dataclasses.asdict, part.features)] for name, part in self.schema.parts.items()},
            "id_column": self.id_column,
            "ids": json.dumps(self.ids),  # one text, which loads far faster than a million
            "items": [tensor.numpy() for tensor in self.items],
            "learned": self.learned and list(self.learned),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any], schema: Schema | None) -> Self:
        """`schema` is that of the run's simulator, if it has one. Otherwise the features give the spaces."""
        if state["features"] is not None or schema is None:
            parts = {name: [Feature(**each) for each in listed] for name, listed in state["features"].items()}
            schema = Schema({name: Part.of_features(name, features) for name, features in parts.items()})
        items, learned = Rows(*map(torch.from_numpy, map(np.asarray, state["items"]))), state["learned"]
        return cls(schema, state["id_column"], json.loads(state["ids"]), items, learned and Fingerprints(*learned))
