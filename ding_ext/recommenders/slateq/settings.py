"""SlateQ's settings."""

from typing import Any, Literal

from ding_ext.core.settings import Count, Positive
from ding_ext.policies.parts.replay import OffPolicySettings


class SlateQSettings(OffPolicySettings):
    target: Literal["q_learning", "sarsa"] = "q_learning"  # bootstraps from the best slate, or from the next one shown
    slate_selection: Literal["exact", "greedy", "top_k"] = "exact"  # how the best slate is found
    history: bool = True  # add a summary of the episode's responses to the user's features
    click_history: bool = False  # add the clicked documents to that summary, for effects that no response shows
    reward_scale: Positive = 1.0  # multiplies every reward, inside the learner only
    standardize_rewards: bool = False  # first divide them by their root mean square, which a long horizon leaves steady
    document_hidden_size_list: tuple[Count, ...] = ()  # layers that read each document. With none, scores are linear
    standardize_documents: bool = False  # centre the documents' features, and scale the large ones down

    def model_post_init(self, context: Any) -> None:
        if self.click_history and not self.history:
            raise ValueError("click_history adds to history, so history=False needs click_history=False")
