"""What SlateQ reads from an observation with `user`, `doc` and `response`."""

from collections.abc import Sequence

import numpy as np
from gym import spaces

from ding_ext.core.encoding import Encoder
from ding_ext.core.errors import ConfigError
from ding_ext.core.trees import Tree, stack, tree_map

SHOWN = "shown"  # an observation may give the documents of the last slate, where that was not the policy's own
_FADING = 0.8  # what a step leaves of a click in the sum of recent ones


def slate_parts(space: spaces.Space, needed_by: str) -> tuple[spaces.Space, spaces.Space, spaces.Dict]:
    """The spaces of the user, of one document and of one slot's response."""
    parts = space.spaces if isinstance(space, spaces.Dict) else {}
    response = parts["response"][0] if isinstance(parts.get("response"), spaces.Tuple) else None
    if not ({"user", "doc"} <= set(parts) and isinstance(response, spaces.Dict) and "click" in response.spaces):
        raise ConfigError(
            f"{needed_by} needs a slate env: Dict observations with user, doc, and a click in each slot's response."
        )
    return parts["user"], next(iter(parts["doc"].spaces.values())), response


class SlateFeatures:
    """Encodes the user and the documents, and keeps a summary of the episode's responses.

    The summary holds the number of steps, and the running sums of each response field and of each product of two
    fields, over all slots. A field with more than two categories is counted as shown and as clicked. The summary
    names no field but `click`, so it serves any scenario. With `clicks` it goes on with two sums of the clicked
    documents' features: of all, and of the recent ones. The memory is the summary, and then the last slate for those.
    """

    def __init__(self, space: spaces.Space, rescale: bool, clicks: bool = False) -> None:
        user, document, response = slate_parts(space, needed_by="policy.type=slateq")
        self._user, self._document = Encoder(user, rescale), Encoder(document, rescale=False)
        self._keys = list(space["doc"].spaces)
        fields = response.spaces
        for name, field in fields.items():
            if field.shape != ():
                raise ConfigError(
                    f"policy.type=slateq needs each field of a response to be one number, but {name} is {field}."
                )
        self._categories = {name: int(leaf.n) for name, leaf in fields.items() if getattr(leaf, "n", 0) > 2}
        self._numbers = [name for name in fields if name not in self._categories]
        self._pairs = np.triu_indices(len(self._numbers), 1)
        self.user_size, self.document_size = self._user.size, self._document.size
        self._clicks = clicks
        self.summary_size = 1 + len(self._numbers) + len(self._pairs[0]) + 2 * sum(self._categories.values())
        self.summary_size += 2 * self.document_size if clicks else 0

    def user(self, obs: Tree) -> np.ndarray:
        return self._user(obs["user"])

    def documents(self, obs: Tree) -> np.ndarray:
        """[B, candidates, document_size]."""
        return self._side_by_side([obs["doc"][key] for key in self._keys])

    def clicked_slot(self, obs: Tree) -> np.ndarray:
        """[B]: the slot that was clicked, or the number of slots if none was."""
        clicks = np.stack([slot["click"] for slot in obs["response"]], 1)
        return np.where(clicks.any(1), clicks.argmax(1), clicks.shape[1])

    def summary(self, obs: Tree, memory: np.ndarray | None) -> np.ndarray:
        """[B, summary_size]: the one in `memory`, with this observation's responses added."""
        slots = stack(obs["response"])  # leaves are [slots, B]
        numbers = np.stack([slots[name] for name in self._numbers], -1, dtype=np.float32)
        terms = [numbers, numbers[..., self._pairs[0]] * numbers[..., self._pairs[1]]]
        for name, count in self._categories.items():
            shown = slots[name][..., None] == np.arange(count)
            terms += [shown, shown * slots["click"][..., None]]
        added = np.concatenate(terms, -1, dtype=np.float32).sum(0)
        added = np.concatenate([np.ones((len(added), 1), np.float32), added], 1)
        if memory is None:
            return np.pad(added, ((0, 0), (0, self.summary_size - added.shape[1])))
        if not self._clicks:
            return memory + added
        responses, every, recent, shown = np.split(memory, added.shape[1] + np.arange(3) * self.document_size, 1)
        shown = self._side_by_side(obs[SHOWN]) if SHOWN in obs else shown.reshape(len(added), len(numbers), -1)
        clicked = np.einsum("kb,bkw->bw", slots["click"].astype(np.float32), shown)
        return np.concatenate([responses + added, every + clicked, _FADING * recent + clicked], 1)

    def memory(self, summary: np.ndarray, shown: np.ndarray) -> np.ndarray:
        """shown: [B, slots, document_size]."""
        return np.concatenate([summary, shown.reshape(len(shown), -1)], 1) if self._clicks else summary

    def _side_by_side(self, documents: Sequence[Tree]) -> np.ndarray:
        joined = tree_map(lambda *leaves: np.stack(leaves, 1), *documents)
        rows = self._document(tree_map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:]), joined))
        return rows.reshape(-1, len(documents), self.document_size)
