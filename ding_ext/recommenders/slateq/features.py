"""What SlateQ reads from an observation with `user`, `doc` and `response`."""

from collections.abc import Sequence

import numpy as np
from gym import spaces

from ding_ext.core.encoding import Encoder
from ding_ext.core.errors import ConfigError
from ding_ext.core.trees import Tree, leaves, stack, tree_map
from ding_ext.recommenders.observations import SHOWN, slate_parts
from ding_ext.recommenders.slateq.settings import SlateQSettings

FADING = 0.8  # what a step leaves of a click in the sum of recent ones


class SlateFeatures:
    """Encodes the user and the documents, and keeps a summary of the episode's responses.

    The summary holds the number of steps, and the running sums of each response field and of each product of two
    fields, over all slots. A field with more than two categories is counted as shown and as clicked. The summary
    names no field but `click`, so it serves any scenario. `click_history` adds two sums of the clicked documents'
    features: of all, and of the recent ones. The memory is the summary, and then the last slate for those.
    """

    def __init__(self, space: spaces.Space, settings: SlateQSettings) -> None:
        user, document, response = slate_parts(space, needed_by="policy.type=slateq")
        self.user_encoder, self.document_encoder = (
            Encoder(user, settings.model.rescale_inputs),
            Encoder(document, rescale=False),
        )
        self._keys = list(space["doc"].spaces)
        fields = response.spaces
        for name, field in fields.items():
            if field.shape != ():
                raise ConfigError(
                    f"policy.type=slateq needs each field of a response to be one number, but {name} is {field}."
                )
        self.category_fields = {name: int(leaf.n) for name, leaf in fields.items() if getattr(leaf, "n", 0) > 2}
        self.number_fields = [name for name in fields if name not in self.category_fields]
        self.pairs = np.triu_indices(len(self.number_fields), 1)
        self.user_size, self.document_size = self.user_encoder.size, self.document_encoder.size
        self._has_history, self._clicks = settings.history, settings.click_history
        self.summary_size = 1 + len(self.number_fields) + len(self.pairs[0]) + 2 * sum(self.category_fields.values())
        self.summary_size += 2 * self.document_size if self._clicks else 0

    def state(self, obs: Tree, summary: np.ndarray) -> np.ndarray:
        user = self.user_encoder(obs["user"])
        return np.concatenate([user, summary], 1) if self._has_history else user

    def documents(self, obs: Tree) -> np.ndarray:
        """[B, candidates, document_size]."""
        return self._side_by_side([obs["doc"][key] for key in self._keys])

    def summary(self, obs: Tree, memory: np.ndarray | None) -> np.ndarray:
        """[B, summary_size]: the one in `memory`, with this observation's responses added."""
        slots = stack(obs["response"])  # leaves are [slots, B]
        numbers = np.stack([slots[name] for name in self.number_fields], -1, dtype=np.float32)
        terms = [numbers, numbers[..., self.pairs[0]] * numbers[..., self.pairs[1]]]
        for name, count in self.category_fields.items():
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
        return np.concatenate([responses + added, every + clicked, FADING * recent + clicked], 1)

    def memory(self, summary: np.ndarray, shown: np.ndarray) -> np.ndarray:
        """shown: [B, slots, document_size]."""
        return np.concatenate([summary, shown.reshape(len(shown), -1)], 1) if self._clicks else summary

    def first_summary(self, slots: int) -> np.ndarray:
        """[1, summary_size]: at the start of an episode, whose responses are zeros."""
        response = dict.fromkeys([*self.number_fields, *self.category_fields], np.zeros(1))
        return self.summary({"response": (response,) * slots}, None)

    def encode(self, documents: Tree) -> np.ndarray:
        """Leaves of [B, n, ...] to [B, n, document_size]."""
        rows = self.document_encoder(tree_map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:]), documents))
        return rows.reshape(*next(leaves(documents)).shape[:2], self.document_size)

    def columns_in(self, earlier: "SlateFeatures") -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Where each number of the user, the summary and a document stood, when there were fewer categories.

        A new category points to the last, which stood for unseen ones.
        """
        user, summary, document = map(_columns, self._widths(), earlier._widths())
        return user, summary, document

    def _widths(self) -> tuple[list[int], list[int], list[int]]:
        """Of the blocks of the user, of the summary and of a document."""
        user, document = ([each.width for each in e.segments] for e in (self.user_encoder, self.document_encoder))
        categories = [count for count in self.category_fields.values() for _ in ("shown", "clicked")]
        summary = [1 + len(self.number_fields) + len(self.pairs[0]), *categories]
        return user, summary + 2 * document if self._clicks else summary, document

    def _side_by_side(self, documents: Sequence[Tree]) -> np.ndarray:
        return self.encode(tree_map(lambda *each: np.stack(each, 1), *documents))


def clicked_slot(clicks: np.ndarray) -> np.ndarray:
    """[B, slots] to [B]: the slot that was clicked, or the number of slots if none was."""
    return np.where(clicks.any(1), clicks.argmax(1), clicks.shape[1])


def _columns(widths: list[int], earlier: list[int]) -> np.ndarray:
    blocks = zip(widths, earlier, np.cumsum([0, *earlier]), strict=False)
    return np.array([start + min(place, was - 1) for now, was, start in blocks for place in range(now)], np.int64)
