"""Google's three scenarios, put together from its own classes so that `env.parameters` reaches them."""

import contextlib
import functools
import os
import tempfile
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from ding_ext.core.imports import import_extra
from ding_ext.core.randomness import PrivateGlobals
from ding_ext.recommenders.recsim.settings import RecSimSettings

Parts = tuple[Any, Any, Any]  # the user model, the document sampler, and the reward of a slate's responses


@contextlib.contextmanager
def _no_stderr() -> Iterator[None]:
    """TensorFlow's C++ writes start-up notes straight to the descriptor, before it reads any log setting."""
    saved = os.dup(2)
    with tempfile.TemporaryFile() as sink:
        os.dup2(sink.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(saved, 2)
            os.close(saved)


@functools.cache
def import_recsim(name: str) -> ModuleType:
    with _no_stderr(), PrivateGlobals(0):
        return import_extra(f"recsim.{name}", "recsim")


def google_scenario(settings: RecSimSettings) -> Any:
    """A RecSimGymEnv, whose samplers are still to be seeded."""
    google = import_recsim(f"environments.{settings.scenario}")
    users, documents, reward = _BUILDERS[settings.scenario](google, settings.make_scenario(), settings.slate_size)
    sizes = settings.num_candidates, settings.slate_size
    simulator = google.environment.Environment(users, documents, *sizes, settings.resample_documents)
    return google.recsim_gym.RecSimGymEnv(simulator, reward)


def _subclass(base: type, **attributes: Any) -> Any:
    """Google keeps some numbers on its classes, where a change would reach every env in the process."""
    return type(base.__name__, (base,), attributes)


def _interest_evolution(google: Any, rules: Any, slate_size: int) -> Parts:
    p, response_space = rules.parameters, rules.parts()[2]
    numbers = p.model_dump(include={"time_budget", "no_click_mass", "step_penalty", "document_quality_factor"})

    def start_user(state: Any, **drawn: Any) -> None:
        google.IEvUserState.__init__(state, **drawn | numbers)

    users = google.IEvUserModel(
        slate_size,
        google.choice_model.MultinomialProportionalChoiceModel,
        _subclass(google.IEvResponse, response_space=lambda: response_space),
        _subclass(google.IEvUserState, NUM_FEATURES=p.num_topics, __init__=start_user),
        alpha_y_intercept=p.alpha_y_intercept,
    )
    video = _subclass(google.IEvVideo, NUM_FEATURES=p.num_topics)
    documents = google.UtilityModelVideoSampler(video, video_length=p.video_length)
    documents.cluster_means = rules.topic_quality  # Google's own are one short unless the topics divide by ten
    return users, documents, google.clicked_watchtime_reward


def _interest_exploration(google: Any, rules: Any, slate_size: int) -> Parts:
    p = rules.parameters
    response = _subclass(google.IEResponse, NUM_CLUSTERS=rules.topics)
    users = google.IEUserModel(
        slate_size, p.no_click_mass, user_state_ctor=google.IEUserState, response_model_ctor=response
    )
    users._user_sampler = google.IEClusterUserSampler(
        p.user_type_distribution, p.user_document_mean_affinity_matrix, p.user_document_stddev_affinity_matrix
    )
    document = _subclass(google.IEDocument, NUM_CLUSTERS=rules.topics)
    documents = google.IETopicDocumentSampler(
        p.topic_distribution, p.topic_quality_mean, p.topic_quality_stddev, document
    )
    return users, documents, google.total_clicks_reward


def _long_term_satisfaction(google: Any, rules: Any, slate_size: int) -> Parts:
    users = google.LTSUserModel(slate_size, google.LTSUserState, google.LTSResponse)
    users._user_sampler = google.LTSStaticUserSampler(**rules.parameters.model_dump())
    return users, google.LTSDocumentSampler(), google.clicked_engagement_reward


_BUILDERS = {
    "interest_evolution": _interest_evolution,
    "interest_exploration": _interest_exploration,
    "long_term_satisfaction": _long_term_satisfaction,
}
