"""A recommender as one ONNX file, from the log's own columns to item ids."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from gym import spaces
from torch import Tensor, nn

from ding_ext.core.errors import ConfigError, RunError
from ding_ext.recommenders.base import CataloguePolicy
from ding_ext.recommenders.logs.schema import Feature
from ding_ext.recommenders.serving.ranker import Rows, precisely
from ding_ext.recommenders.serving.recommender import Recommender
from ding_ext.serving.export import open_session, trace
from ding_ext.serving.guard import guarded
from ding_ext.tables.keys import SEEDS

ITEMS = "items"
_CHECKED_USERS, _TIES = 64, 0.05  # the share of users whose items may differ, where rounding settles a near tie
_SOLID = r"[^\t-\r\x1c-\x1f\x85\pZ]"  # what str.strip keeps
_TRIMMING: dict[str, Any] = {"tokenexp": f"(?s){_SOLID}(.*{_SOLID})?", "mark": 0, "mincharnum": 1, "pad_value": ""}


class TopItems(nn.Module):
    """From each user column, as codes or as numbers, to the places of the best items in the catalogue."""

    outputs, list_inputs = {"places": np.dtype(np.int64)}, ()

    def __init__(self, recommender: Recommender, count: int) -> None:
        super().__init__()
        self.ranker, self._catalogue, self._count = recommender.ranker, recommender.catalogue, count
        self.columns = [
            (each, leaf) for _, leaf, features in recommender.record.schema.leaves("user") for each in features
        ]

    def forward(self, *inputs: Tensor) -> Tensor:
        nothing = torch.zeros_like(inputs[0][:, None])[:, :0] if inputs else torch.zeros(1, 0)
        rows = Rows.of_leaves(zip((leaf for _, leaf in self.columns), inputs, strict=True), nothing)
        users = precisely(self.ranker.users(rows))
        return self.ranker.choose(users, self._catalogue, self._count)


def has_catalogue(policy: Any) -> bool:
    return isinstance(policy, CataloguePolicy) and bool(policy.recommender and policy.recommender.record.ids)


def export_recommender(policy: Any, count: int | None) -> tuple[bytes, dict[str, list[str]]]:
    """The file's content, once it has answered as `recommend` does, and the names of its inputs and outputs."""
    recommender, ids = policy.recommender, policy.recommender.record.ids
    count = policy.task.action_space.slate_size if count is None else count
    if not 1 <= count <= len(ids):
        raise ConfigError(f"-k {count}: should be from 1 to the catalogue's {len(ids):,} items.")
    module = TopItems(recommender, count)
    features = [feature for feature, _ in module.columns]
    encoded = _encoded_users(module.columns)
    traced = trace(module, encoded)
    _check_places(module, open_session(traced), encoded)
    model = guarded(_with_texts(traced, features, ids, count))
    _check_items(recommender, open_session(model), features, encoded, count)
    return model, {"inputs": [_input_name(feature) for feature in features], "outputs": [ITEMS]}


def _input_name(feature: Feature) -> str:
    return feature.spelling or feature.column


def _traced_name(feature: Feature) -> str:
    """The tracer would rename an input that is called like a number, or like a weight."""
    return f"encoded {feature.column}"


def _encoded_users(columns: Sequence[tuple[Feature, spaces.Space]]) -> dict[str, np.ndarray]:
    """Made-up users, since a run keeps none of the log's."""
    rng, users = np.random.default_rng(0), {}
    for feature, leaf in columns:
        is_discrete = isinstance(leaf, spaces.Discrete)
        values = leaf.start + rng.integers(leaf.n, size=_CHECKED_USERS) if is_discrete else rng.random(_CHECKED_USERS)
        users[_traced_name(feature)] = values.astype(np.float32 if feature.keys is None else np.int64)
    return users


def _with_texts(traced: bytes, features: Sequence[Feature], ids: Sequence[str], count: int) -> bytes:
    """Puts the look-up of categories before the graph, and that of ids after it."""
    import onnx
    from onnx import TensorProto, helper

    model = onnx.load_from_string(traced)
    graph, inputs, before = model.graph, [], []
    for feature in features:
        name, kind = _input_name(feature), TensorProto.FLOAT if feature.keys is None else TensorProto.STRING
        inputs.append(helper.make_tensor_value_info(name, kind, ["batch"]))
        before += _encoding(feature)
    output = helper.make_tensor_value_info(ITEMS, TensorProto.STRING, ["batch", count])
    catalogue = helper.make_tensor("catalogue ids", TensorProto.STRING, [len(ids)], [item.encode() for item in ids])
    nodes = [*before, *graph.node, helper.make_node("Gather", ["catalogue ids", "places"], [ITEMS])]
    graph.CopyFrom(helper.make_graph(nodes, "recommender", inputs, [output], [*graph.initializer, catalogue]))
    model.opset_import.extend([helper.make_opsetid("ai.onnx.ml", 3), helper.make_opsetid("com.microsoft", 1)])
    return model.SerializeToString()


def _encoding(feature: Feature) -> list[Any]:
    """The nodes that trim a text, and then do what `Feature.codes` does."""
    from onnx import TensorProto
    from onnx.helper import make_node

    source, target = _input_name(feature), _traced_name(feature)
    if feature.keys is None:
        return [make_node("Identity", [source], [target])]

    def node(kind: str, inputs: Sequence[str], output: str, **attributes: Any) -> Any:
        return make_node(kind, [f"{target}: {name}" for name in inputs], [f"{target}: {output}"], **attributes)

    spare = len(feature.keys)
    table: Any = {"keys_int64s": [*feature.keys.tolist(), 0], "values_int64s": range(spare + 1), "default_int64": spare}
    return [
        make_node("Identity", [source], [f"{target}: given"]),
        # ONNX cannot trim a text, but can find its one token. A blank text has none, so a word leads the batch.
        node("Constant", [], "word", value_strings=["word"]),
        node("Concat", ["word", "given"], "texts", axis=0),
        node("Tokenizer", ["texts"], "tokens", domain="com.microsoft", **_TRIMMING),
        node("Constant", [], "one", value_ints=[1]),
        node("Constant", [], "end", value_ints=[2**31]),
        node("Slice", ["tokens", "one", "end"], "column"),
        node("Squeeze", ["column", "one"], "text"),
        node("MurmurHash3", ["text"], "signed", domain="com.microsoft", seed=SEEDS[0], positive=0),
        node("MurmurHash3", ["text"], "unsigned", domain="com.microsoft", seed=SEEDS[1], positive=1),
        node("Cast", ["signed"], "high", to=TensorProto.INT64),
        node("Cast", ["unsigned"], "low", to=TensorProto.INT64),
        node("Constant", [], "shift", value_int=2**32),
        node("Mul", ["high", "shift"], "shifted"),
        node("Add", ["shifted", "low"], "key"),
        make_node("LabelEncoder", [f"{target}: key"], [target], domain="ai.onnx.ml", **table),
    ]


def _check_places(module: TopItems, session: Any, encoded: dict[str, np.ndarray]) -> None:
    """The networks, on categories that are known. Their texts are not, so those cannot be put to the whole file."""
    for rows in slice(None), slice(1):
        feed = {name: column[rows] for name, column in encoded.items()}
        with torch.no_grad():
            _require_same(session.run(None, feed)[0], module(*map(torch.from_numpy, feed.values())).numpy())


def _check_items(
    recommender: Recommender, session: Any, features: Sequence[Feature], encoded: dict[str, np.ndarray], count: int
) -> None:
    feed = {_input_name(feature): encoded[_traced_name(feature)] for feature in features}
    feed = {name: x if x.dtype.kind == "f" else x.astype(str).astype(object) for name, x in feed.items()}
    found = session.run(None, feed)[0]
    users = ({name: column[index] for name, column in feed.items()} for index in range(len(found)))
    _require_same(found, np.array([recommender.recommend(user, count) for user in users]))


def _require_same(found: np.ndarray, expected: np.ndarray) -> None:
    if found.shape != expected.shape or (found != expected).any(1).mean() > _TIES:
        raise RunError("The exported recommender answers otherwise than the real one, so nothing was written.")
