from pathlib import Path

import gym
import numpy as np
import pytest
from gym import spaces
from scipy import stats

import ding_ext
from ding_ext import make_env
from ding_ext.core.errors import ConfigError, EnvError
from ding_ext.core.trees import leaves, stack
from ding_ext.envs import (
    MultiDiscreteToDiscreteActionWrapper,
    RecSimObservationSpaceWrapper,
    RecSimResetWrapper,
    make_recsim_env,
)
from ding_ext.envs.factory import EnvFactory, our_envs
from ding_ext.evaluation.evaluator import EpisodeEvaluator
from ding_ext.policies import RandomPolicy
from ding_ext.recommenders.recsim.google_scenarios import google_scenario, import_recsim
from ding_ext.recommenders.recsim.scenarios import SCENARIOS
from ding_ext.recommenders.recsim.settings import RecSimSettings
from ding_ext.recommenders.recsim.slates import EpisodeMetrics
from ding_ext.recommenders.slateq.features import SlateFeatures
from ding_ext.recommenders.slateq.settings import SlateQSettings
from ding_ext.settings.run import EnvSection

each_scenario = pytest.mark.parametrize("scenario", SCENARIOS)
CHANGED = {
    "interest_evolution": {
        "time_budget": 30, "num_topics": 7, "no_click_mass": 3, "step_penalty": 2, "video_length": 5,
        "min_utility": -1, "max_utility": 2, "document_quality_factor": 0.5, "alpha_y_intercept": 0.6,
    },
    "interest_exploration": {
        "no_click_mass": 3, "user_type_distribution": [0.6, 0.4], "topic_distribution": [0.5, 0.2, 0.3],
        "user_document_mean_affinity_matrix": [[0, 0.5, 1], [1, 0, 0]], "topic_quality_mean": [0, 1, -1],
        "user_document_stddev_affinity_matrix": [[0.3, 0.1, 0], [0.2, 0, 0]], "topic_quality_stddev": [0.4, 0.1, 0.2],
    },
    "long_term_satisfaction": {
        "time_budget": 9, "sensitivity": 0.4, "memory_discount": 0.9, "innovation_stddev": 0.3,
        "choc_mean": 3, "choc_stddev": 0.2, "kale_mean": 1, "kale_stddev": 0.7,
    },
}  # fmt: skip
with_and_without_parameters = pytest.mark.parametrize("changed", [False, True])
# Our name for each of Google's hidden fields.
USER_FIELDS = {"interests": "user_interests", "budget": "time_budget", "affinity": "topic_affinity"}
USER_FIELDS |= {"exposure": "net_positive_exposure"}
DOCUMENT_FIELDS = {"topic": "cluster_id", "quality": "quality", "clickbait": "clickbait_score"}


def raw_env(scenario="interest_evolution", **config):
    defaults = {"num_candidates": 10, "slate_size": 3, "resample_documents": True, "seed": 0}
    return import_recsim(f"environments.{scenario}").create_environment(defaults | config)


def both(scenario, changed):
    """Google's env and our rules. Without parameters the env is Google's own, untouched."""
    settings = RecSimSettings(scenario=scenario, slate_size=3, parameters=CHANGED[scenario] if changed else {})
    return google_scenario(settings) if changed else raw_env(scenario), settings.make_scenario()


def read(objects, fields):
    return {
        ours: np.array([getattr(o, name) for o in objects])
        for ours, name in fields.items()
        if hasattr(objects[0], name)
    }


@pytest.mark.slow
@each_scenario
@with_and_without_parameters
def test_the_rules_match_googles_exactly_on_the_same_draws(scenario, changed):
    (google, rules), rng, done = both(scenario, changed), np.random.default_rng(0), True
    for step in range(600):
        if done:
            google.reset()
            users = read([google.environment.user_model._user_state], USER_FIELDS)
        slate, documents = rng.integers(10, size=3), google.environment.candidate_set.get_all_documents()
        shown = {name: array[None, slate] for name, array in read(documents, DOCUMENT_FIELDS).items()}
        outcome = rules.respond(users, shown, np.random.RandomState(step))
        np.random.seed(step)
        obs, reward, done, _ = google.step(slate)
        assert (outcome.reward[0], outcome.terminated[0]) == (pytest.approx(reward), done)
        for name, values in stack(obs["response"]).items():
            np.testing.assert_allclose(outcome.response[name][0], values, atol=1e-9)
        for name, values in read([google.environment.user_model._user_state], USER_FIELDS).items():
            np.testing.assert_allclose(users[name], values, atol=1e-9)


@pytest.mark.slow
@each_scenario
@with_and_without_parameters
def test_users_and_documents_are_drawn_like_googles(scenario, changed):
    env, rules = both(scenario, changed)
    google, rng = env.environment, np.random.default_rng(0)
    users = read([google.user_model._user_sampler.sample_user() for _ in range(3000)], USER_FIELDS)
    documents = read([google._document_sampler.sample_document() for _ in range(3000)], DOCUMENT_FIELDS)
    ours = rules.new_users(3000, rng) | rules.new_documents((3000, 1), rng)
    assert ours.keys() == (users | documents).keys()
    for name, theirs in (users | documents).items():
        assert stats.ks_2samp(theirs.reshape(3000, -1)[:, 0], ours[name].reshape(3000, -1)[:, 0]).pvalue > 0.001


@pytest.mark.slow
@each_scenario
def test_returns_lengths_and_click_rates_match_googles(scenario):
    def metrics(name, count, episodes, seed):
        factory = EnvFactory(our_envs()[name], {"scenario": scenario, "slate_size": 3})
        task = factory.task(count)
        settings = EnvSection(type=name, n_evaluator_episode=episodes)
        return EpisodeEvaluator(lambda: factory.batch(task), settings).measure(RandomPolicy(*task[:2]), seed)

    # Where does Google's mean over 60 episodes fall among ours over as many?
    theirs, ours = metrics("RecSim-v1", 20, 60, 0), [metrics("recsim", 60, 60, seed) for seed in range(20)]
    for name in "return_mean", "episode_length", "click_rate", "watch_time", "topic_coverage":
        values = [row[f"eval_{name}"] for row in ours]
        assert abs(theirs[f"eval_{name}"] - np.mean(values)) <= 4 * np.std(values), name


@pytest.mark.slow
@each_scenario
@with_and_without_parameters
def test_both_simulators_declare_the_same_spaces(scenario, changed):
    settings = {"scenario": scenario, "parameters": CHANGED[scenario] if changed else {}}
    ours, google = make_env("recsim", **settings), make_recsim_env(settings)
    assert (ours.observation_space, ours.action_space) == (google.observation_space, google.action_space)
    assert ours.time_limit == make_env("RecSim-v1", **settings).time_limit


@each_scenario
def test_every_parameter_is_compared_with_googles(scenario):
    assert set(CHANGED[scenario]) == set(SCENARIOS[scenario].parameters_class.model_fields)


def test_parameters_are_obeyed_and_recorded():
    config = {"env": {"type": "recsim", "scenario": "long_term_satisfaction"}, "policy": {"type": "random"}}
    result = ding_ext.train(config, {"env.parameters.time_budget": 7, "max_env_step": 1}, "run")
    assert result.eval_episode_length == 7
    assert "parameters:\n    time_budget: 7\n" in Path("run/config.yaml").read_text()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"parameters": {"time_budgt": 1}}, "env.parameters: time_budgt is not a setting. Did you mean time_budget"),
        ({"parameters": {"sensitivity": 1}}, "sensitivity is not a setting"),
        ({"parameters": {"time_budget": 0}}, "time_budget=0: should be greater than 0"),
        ({"parameters": {"max_utility": 4}}, "need never end"),
        ({"scenario": "interest_exploration", "parameters": {"topic_distribution": [1]}}, "each of the 1 topics"),
        ({"factory": "a:b", "parameters": {"time_budget": 1}}, "go in kwargs"),
        ({"slate_size": None}, "only beside a factory"),
        ({"kwargs": {"time_budget": 1}}, "go in parameters"),
    ],
)
def test_settings_that_cannot_be_obeyed_are_refused(settings, message):
    with pytest.raises(ConfigError, match=message):
        make_env("RecSim-v1", **settings)


def own_env(slate_size=4):
    """Its users are seen through noise from the global generator, as in Google's tutorial."""
    env = raw_env(num_candidates=5, slate_size=slate_size)
    env.environment.user_model.create_observation = lambda: np.random.rand(20)
    return env


@pytest.mark.slow
def test_a_factory_keeps_its_own_sizes_unless_a_setting_reaches_it():
    def actions(factory, **settings):
        return repr(make_env("RecSim-v1", factory=factory, **settings).action_space)

    assert actions(f"{__name__}:own_env") == repr(make_recsim_env(own_env()).action_space) == "SlateSpace(5, 4)"
    assert actions(f"{__name__}:own_env", slate_size=2) == "SlateSpace(5, 2)"
    assert actions(f"{__name__}:own_env", kwargs={"slate_size": 1}) == "SlateSpace(5, 1)"
    assert actions("recsim.environments.interest_evolution:create_environment", num_candidates=7) == "SlateSpace(7, 2)"
    with pytest.raises(ConfigError, match="env.num_candidates=7, but the env .* has 5"):
        actions(f"{__name__}:own_env", num_candidates=7)
    with pytest.raises(ConfigError, match="returned a PosixPath, where a RecSimGymEnv is needed"):
        actions("pathlib:Path.cwd")


@pytest.mark.slow
def test_the_seed_reaches_a_factorys_first_observation():
    def first_user(seed):
        return make_recsim_env({"factory": f"{__name__}:own_env", "seed": seed}).reset()["user"].tolist()

    assert first_user(1) == first_user(1) != first_user(2)


def test_the_metrics_of_an_episode():
    env, responses = make_env("recsim", max_episode_steps=30), []
    env.reset()
    for _ in range(30):
        obs, _, done, info = env.step(np.array([0, 1]))
        responses += [slot for slot in obs["response"] if slot["click"]]
    assert (done, info["TimeLimit.truncated"]) == (True, True)
    topics = {int(slot["cluster_id"]) for slot in responses}
    expected = {"click_rate": len(responses) / 30, "watch_time": 4 * len(responses), "topic_coverage": len(topics) / 20}
    assert info["episode_info"] == pytest.approx(expected)


def test_every_click_of_a_slate_adds_its_watch_time():
    metrics = EpisodeMetrics(users=2, topics=1)
    clicks, times = np.array([[1, 0, 1], [0, 0, 0]]), np.array([[2.0, 99, 3], [99, 99, 99]])
    metrics.add({"click": clicks, "watch_time": times}, np.zeros(2))
    found = metrics.finish(np.ones(2, bool))
    assert (found["watch_time"].tolist(), found["click_rate"].tolist()) == ([2 + 3, 0], [1, 0])


def test_a_new_user_starts_with_no_response_and_the_last_one_is_kept():
    envs = make_env("recsim", scenario="long_term_satisfaction", max_episode_steps=1).make_twin(3)
    envs.reset(0)
    assert envs.step(np.tile([0, 1], (3, 1))).next_obs["response"][0]["click"].all()
    assert not any(leaf.any() for leaf in leaves(envs.obs["response"]))


@pytest.mark.parametrize("name", ["recsim", pytest.param("RecSim-v1", marks=pytest.mark.slow)])
def test_fixed_candidates_depend_on_the_configs_seed_alone(name):
    def candidates(config_seed, run_seed):
        env = make_env(name, scenario="long_term_satisfaction", resample_documents=False, seed=config_seed)
        env.seed(run_seed)
        env.reset()
        return np.concatenate(list(env.step(np.array([0, 1])).obs["doc"].values())).tolist()

    assert candidates(1, 0) == candidates(1, 5) != candidates(2, 0)


@pytest.mark.parametrize("name", ["recsim", pytest.param("RecSim-v1", marks=pytest.mark.slow)])
def test_the_mask_bars_repeats_and_bad_slates_are_refused(name):
    env = make_env(name, num_candidates=3, convert_to_discrete_action_space=True)
    assert env.reset()["action_mask"].tolist() == [0, 1, 1, 1, 0, 1, 1, 1, 0]
    assert {env.random_action()[0] for _ in range(100)} == {1, 2, 3, 5, 6, 7}
    env = make_env(name)
    env.reset()
    for slate in [0], [0, 10], [-1, 2], [0.5, 1]:
        with pytest.raises(ValueError, match="2 whole numbers from 0 to 9"):
            env.step(slate)


@pytest.mark.slow
@each_scenario
def test_the_configs_seed_controls_everything(scenario):
    def rewards(seed):
        env = make_recsim_env({"scenario": scenario, "seed": seed})
        first = np.concatenate([np.ravel(leaf) for leaf in leaves(env.reset())]).tolist()
        return first + [env.step(env.action_space.sample())[1] for _ in range(40)]

    assert rewards(1) == rewards(1) != rewards(2)


@pytest.mark.slow
def test_wrappers_order_copy_and_type_the_observations():
    env = RecSimObservationSpaceWrapper(RecSimResetWrapper(raw_env(num_candidates=12, slate_size=1)))
    obs = env.reset()
    first, user = obs, obs["user"].copy()
    assert not any(leaf.any() for leaf in leaves(obs["response"]))
    for index in [*range(12)] * 3:
        assert list(obs["doc"]) == list(env.observation_space["doc"].spaces) == [str(i) for i in range(12)]
        assert obs in env.observation_space
        topic, obs = obs["doc"][str(index)].argmax(), env.step([index])[0]
        assert obs["response"][0]["cluster_id"] == topic
    assert first["user"].tolist() == user.tolist() != obs["user"].tolist()
    env.close()


def own_slate_env(**response):
    env, number = gym.Env(), spaces.Box(0, 1, (1,))
    slots = spaces.Tuple([spaces.Dict(click=spaces.Discrete(2), **response)])
    env.observation_space = spaces.Dict(user=number, doc=spaces.Dict(first=number), response=slots)
    env.action_space = spaces.MultiDiscrete([1])
    return env


def test_a_response_that_does_not_fit_its_space_is_not_rounded():
    obs = {"user": [0], "doc": {"first": [0]}, "response": ({"click": 0.7},)}
    with pytest.raises(EnvError, match=r"\['click'\] is 0.7, which does not fit"):
        RecSimObservationSpaceWrapper(own_slate_env()).observation(obs)


@pytest.mark.parametrize("field", [spaces.Box(0, 1, (1,)), spaces.MultiBinary(3), spaces.Dict(a=spaces.Discrete(2))])
def test_slateq_refuses_a_response_field_that_is_not_one_number(field):
    with pytest.raises(ConfigError, match="each field of a response to be one number.*mood"):
        SlateFeatures(own_slate_env(mood=field).observation_space, SlateQSettings())


class Echo(gym.Env):
    def __init__(self, space):
        self.action_space = space

    def step(self, action):
        return action.tolist()


def test_discrete_actions_count_from_the_first_slot():
    env = MultiDiscreteToDiscreteActionWrapper(Echo(spaces.MultiDiscrete([2, 3, 4])))
    assert env.action_space == spaces.Discrete(24)
    assert [env.step(action) for action in (0, 1, 2, 23, 1 + 2 * 2 + 6 * 1)] == [
        [0, 0, 0],
        [1, 0, 0],
        [0, 1, 0],
        [1, 2, 3],
        [1, 2, 1],
    ]
    for action in -1, 24:
        with pytest.raises(ValueError, match="out of range"):
            env.step(action)
    with pytest.raises(ValueError, match="must be MultiDiscrete"):
        MultiDiscreteToDiscreteActionWrapper(Echo(spaces.Discrete(3)))
    with pytest.raises(ConfigError, match=r"1e\+20 actions"):
        MultiDiscreteToDiscreteActionWrapper(Echo(spaces.MultiDiscrete([100] * 10)))
