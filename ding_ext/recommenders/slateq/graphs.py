"""SlateQ's greedy choice in torch alone, to be served and exported. The tests hold it to the NumPy one."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from gym import spaces
from torch import Tensor, nn

from ding_ext.core.encoding import Encoder, Numbers, OneHots
from ding_ext.core.errors import ConfigError
from ding_ext.core.spaces import ACTION_MASK, Path, leaf_spaces
from ding_ext.recommenders.serving.ranker import Ranker, Rows, Vectors, precisely
from ding_ext.recommenders.slateq.features import FADING, SlateFeatures
from ding_ext.recommenders.slateq.networks import TwoTowers
from ding_ext.recommenders.slateq.selection import TIE_BREAK
from ding_ext.recommenders.slateq.settings import SlateQSettings
from ding_ext.serving.greedy import GreedyPolicy

_ROUNDS = {"top_k": 0, "exact": 10}  # of Dinkelbach's method, which converges as fast as Newton's
Scaler = Callable[[Tensor], Tensor]


class SlateRanker(Ranker):
    """Vectors come in pairs: for the log odds of a click, and for the gain in value over no click."""

    def __init__(
        self,
        networks: Sequence[nn.Module],
        scalers: tuple[Scaler, Scaler | None],
        features: SlateFeatures,
        settings: SlateQSettings,
        slots: int,
    ) -> None:
        super().__init__()
        self.networks, self.features, self._settings = nn.ModuleList(networks), features, settings
        self._state_scaler, self._document_scaler = scalers
        self._first_summary = torch.from_numpy(features.first_summary(slots))

    def users(self, rows: Rows, history: Tensor | None = None) -> Vectors:
        state = encode(self.features.user_encoder, rows)
        if self._settings.history:
            first = self._first_summary.expand(state.shape[0], -1)
            state = torch.cat([state, first if history is None else history], 1)
        choice, q = (network(self._state_scaler(state)) for network in self.networks)
        return choice, q[:, :-1]  # without the value of no click

    def items(self, rows: Rows) -> Vectors:
        documents = encode(self.features.document_encoder, rows)
        documents = documents if self._document_scaler is None else self._document_scaler(documents)
        ones = torch.ones_like(documents[:, :1])  # for the bias
        more = ([each.document(documents)] if isinstance(each, TwoTowers) else [] for each in self.networks)
        return tuple(torch.cat([documents, *own, ones], 1) for own in more)

    def choose(self, users: Vectors, items: Vectors, count: int) -> Tensor:
        log_odds, gain = (user @ item.T for user, item in zip(precisely(users), precisely(items), strict=True))
        return self.select(log_odds, gain, count)

    def select(self, log_odds: Tensor, gain: Tensor, count: int, offered: Tensor | None = None) -> Tensor:
        """[B, count], from [B, n] each. It is selection.py's choice, in the order of `document_scores`."""
        weight = log_odds.float().clamp(-30, 30).exp().double()
        gain = gain.float().double() - TIE_BREAK * torch.arange(gain.shape[1]).double()
        if offered is not None:
            weight, gain = weight * offered + (1 - offered), gain * offered - 1e30 * (1 - offered)

        def value_of(slate: Tensor) -> Tensor:
            return (weight * gain).gather(1, slate).sum(1, keepdim=True) / (1 + weight.gather(1, slate).sum(1, True))

        if self._settings.slate_selection == "greedy":
            slate = _greedy(weight, gain, count)
        else:
            slate = (weight * gain).topk(count, 1).indices
            for _ in range(_ROUNDS[self._settings.slate_selection]):
                slate = (weight * (gain - value_of(slate))).topk(count, 1).indices
        return slate.gather(1, (weight * (gain - value_of(slate))).gather(1, slate).topk(count, 1).indices)


class GreedySlates(GreedyPolicy):
    """From the leaves of a simulator's observation and the memory, to the slate and the next memory."""

    def __init__(self, policy: Any) -> None:
        super().__init__(policy, has_memory=True)
        self.ranker: SlateRanker = policy.ranker()
        self._space, self._click_history = policy.task.observation_space, policy.settings.click_history
        self.paths = [path for path, _ in leaf_spaces(self._space)]

    def forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        ranker, leaves, memory = self.ranker, dict(zip(self.paths, inputs, strict=False)), inputs[-1]
        keys, slots = list(self._space["doc"].spaces), len(self._space["response"])
        each = [_rows(self._space["doc"][key], ("doc", key), leaves, memory) for key in keys]
        documents = Rows(*(torch.cat(parts) for parts in zip(*each, strict=True)))  # [n * B, ...]

        def by_row(flat: Tensor) -> Tensor:
            return flat.reshape(len(keys), -1, int(flat.shape[1])).transpose(0, 1)

        summary = self._summary(leaves, memory, slots)
        users = ranker.users(_rows(self._space["user"], ("user",), leaves, memory), summary)
        pairs = zip(precisely(users), precisely(ranker.items(documents)), strict=True)
        log_odds, gain = ((user[:, None] * by_row(item)).sum(2) for user, item in pairs)
        offered = (leaves[(ACTION_MASK,)].float() != 0).double() if (ACTION_MASK,) in leaves else None
        slate = ranker.select(log_odds, gain, slots, offered)
        if not self._click_history:
            return slate, summary
        encoded = by_row(encode(ranker.features.document_encoder, documents))
        shown = encoded.gather(1, slate[:, :, None].expand(-1, -1, ranker.features.document_size))
        return slate, torch.cat([summary, shown.flatten(1)], 1)

    def _summary(self, leaves: dict[Path, Tensor], memory: Tensor, slots: int) -> Tensor:
        """`SlateFeatures.summary`."""
        features = self.ranker.features

        def field(name: str) -> Tensor:
            return torch.stack([leaves["response", slot, name].float() for slot in range(slots)], 1)[:, :, None]

        numbers, click = [field(name) for name in features.number_fields], field("click")
        terms = numbers + [numbers[first] * numbers[second] for first, second in zip(*features.pairs, strict=True)]
        for name, count in features.category_fields.items():
            shown = (field(name) == torch.arange(count).float()).float()
            terms += [shown, shown * click]
        added = torch.cat([torch.ones_like(memory[:, :1]), torch.cat(terms, 2).sum(1)], 1)
        if not self._click_history:
            return memory + added
        width = features.document_size
        responses, every, recent, shown = memory.split(
            [features.summary_size - 2 * width, width, width, slots * width], 1
        )
        clicked = (click * shown.reshape(-1, slots, width)).sum(1)
        return torch.cat([responses + added, every + clicked, FADING * recent + clicked], 1)


def encode(encoder: Encoder, rows: Rows) -> Tensor:
    """`encoder`, in torch. A code that it does not know sets no one-hot."""
    blocks, codes, numbers = [rows.numbers[:, :0]], 0, 0
    for segment in encoder.segments:
        if isinstance(segment.space, spaces.Discrete):
            blocks.append((rows.codes[:, codes, None] == torch.arange(segment.width)).float())
            codes += 1
            continue
        values = rows.numbers[:, numbers : (numbers := numbers + int(np.prod(segment.space.shape)))]
        if isinstance(segment, Numbers):
            blocks.append(values * torch.from_numpy(segment.scale) + torch.from_numpy(segment.shift))
        elif isinstance(segment, OneHots):
            owner = np.repeat(np.arange(len(segment.sizes)), segment.sizes)  # of each column
            code: Any = np.arange(segment.width) - segment.offsets[owner] + np.ravel(segment.first)[owner]
            blocks.append((values[:, torch.from_numpy(owner)] == torch.from_numpy(code).float()).float())
        else:
            raise ConfigError("SlateQ cannot be served on pictures of users or documents.")
    return torch.cat(blocks, 1)


def _rows(space: spaces.Space, at: Path, leaves: dict[Path, Tensor], memory: Tensor) -> Rows:
    return Rows.of_leaves(((leaf, leaves[at + path]) for path, leaf in leaf_spaces(space)), memory[:, :0])


def _greedy(weight: Tensor, gain: Tensor, count: int) -> Tensor:
    product, above, below, taken = weight * gain, weight[:, :1] * 0, weight[:, :1] * 0 + 1, weight * 0
    slate = []
    for _ in range(count):
        slate.append(best := ((above + product) / (below + weight) - 1e35 * taken).topk(1, 1).indices)
        above, below = above + product.gather(1, best), below + weight.gather(1, best)
        taken = taken + (torch.arange(weight.shape[1]) == best).double()
    return torch.cat(slate, 1)
