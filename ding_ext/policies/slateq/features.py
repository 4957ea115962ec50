"""What SlateQ reads from an observation with `user`, `doc` and `response`."""

import numpy as np
from gym import spaces

from ding_ext.core.encoding import Encoder
from ding_ext.core.errors import ConfigError
from ding_ext.core.spaces import leaf_spaces
from ding_ext.core.trees import Tree, stack, tree_map
from ding_ext.policies.normalization import RunningMoments


class SlateFeatures:
    """Encodes the user and the documents, and keeps a summary of the episode's responses.

    The summary holds the number of steps, and the running sums of each response field and of each product of two
    fields, over all slots. A field with more than two categories is counted as shown and as clicked. The summary
    names no field but `click`, so it serves any scenario.
    """

    def __init__(self, space: spaces.Space, rescale: bool) -> None:
        parts = space.spaces if isinstance(space, spaces.Dict) else {}
        response = parts["response"][0] if isinstance(parts.get("response"), spaces.Tuple) else None
        if not ({"user", "doc"} <= set(parts) and isinstance(response, spaces.Dict) and "click" in response.spaces):
            raise ConfigError(
                "policy.type=slateq needs Dict observations with user, doc, and a response with a click for each slot."
            )
        self._user = Encoder(parts["user"], rescale)
        self._keys = list(parts["doc"].spaces)
        self._document = Encoder(parts["doc"][self._keys[0]], rescale=False)
        fields = {path[0]: leaf for path, leaf in leaf_spaces(response)}
        self._categories = {name: int(leaf.n) for name, leaf in fields.items() if getattr(leaf, "n", 0) > 2}
        self._numbers = [name for name in fields if name not in self._categories]
        self._pairs = np.triu_indices(len(self._numbers), 1)
        self.user_size, self.document_size = self._user.size, self._document.size
        self.summary_size = 1 + len(self._numbers) + len(self._pairs[0]) + 2 * sum(self._categories.values())

    def user(self, obs: Tree) -> np.ndarray:
        return self._user(obs["user"])

    def documents(self, obs: Tree) -> np.ndarray:
        """[B, candidates, document_size]."""
        joined = tree_map(lambda *leaves: np.stack(leaves, 1), *(obs["doc"][key] for key in self._keys))
        rows = self._document(tree_map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:]), joined))
        return rows.reshape(-1, len(self._keys), self.document_size)

    def clicked_slot(self, obs: Tree) -> np.ndarray:
        """[B]: the slot that was clicked, or the number of slots if none was."""
        clicks = np.stack([slot["click"] for slot in obs["response"]], 1)
        return np.where(clicks.any(1), clicks.argmax(1), clicks.shape[1])

    def summary(self, obs: Tree, before: np.ndarray | None) -> np.ndarray:
        """[B, summary_size]: `before` with this observation's responses added."""
        slots = stack(obs["response"])  # leaves are [slots, B]
        numbers = np.stack([slots[name] for name in self._numbers], -1, dtype=np.float32)
        terms = [numbers, numbers[..., self._pairs[0]] * numbers[..., self._pairs[1]]]
        for name, count in self._categories.items():
            shown = slots[name][..., None] == np.arange(count)
            terms += [shown, shown * slots["click"][..., None]]
        added = np.concatenate(terms, -1, dtype=np.float32).sum(0)
        added = np.concatenate([np.ones((len(added), 1), np.float32), added], 1)
        return added if before is None else before + added


class Standardizer(RunningMoments):
    """Sums over an episode have no bounds to scale by."""

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return (rows - self.mean.astype(np.float32)) / np.sqrt(self.variance + 1, dtype=np.float32)
