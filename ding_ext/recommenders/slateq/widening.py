"""Carrying SlateQ's weights over to observations with more categories."""

from collections.abc import Mapping

import numpy as np

from ding_ext.policies.base import Weights
from ding_ext.recommenders.slateq.features import SlateFeatures
from ding_ext.recommenders.slateq.settings import SlateQSettings


def widen(
    weights: Mapping[str, np.ndarray], features: SlateFeatures, earlier: SlateFeatures, settings: SlateQSettings
) -> Weights:
    """Weights that belong to other settings come back with shapes that `set_weights` refuses."""
    user, summary, document = features.columns_in(earlier)
    state = np.concatenate([user, earlier.user_size + summary]) if settings.history else user
    widened = dict(weights)

    def pick(name: str, columns: np.ndarray, axis: int) -> None:
        if name in widened:
            widened[name] = widened[name].take(columns, axis, mode="clip")

    for moment in "mean", "variance":
        pick(f"scaler.{moment}", state, 0)
        pick(f"document_scaler.{moment}", document, 0)
    for network in "q", "choice":
        tower = f"{network}.user" if settings.document_hidden_size_list else network
        if not (layers := [name.rpartition(".")[0] for name in weights if name.startswith(f"{tower}.")]):
            continue
        # The last layer gives a number for each of a document's, and then those that follow them.
        outputs = np.concatenate([document, np.arange(earlier.document_size, weights[f"{layers[-1]}.bias"].shape[1])])
        pick(f"{layers[0]}.weight", state, 0)
        pick(f"{layers[-1]}.weight", outputs, 1)
        pick(f"{layers[-1]}.bias", outputs, 1)
        pick(f"{network}.document.0.weight", document, 0)
    return widened
