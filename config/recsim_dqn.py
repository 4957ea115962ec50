"""RecSim's interest evolution with each slate of 2 as one action: DQN."""

from easydict import EasyDict

from ding_ext.exploration import EGreedyParameters, LinearSchedule

main_config = EasyDict(
    exp_name="recsim_dqn",
    max_env_step=3_000_000,
    eval_every=300_000,
    env=dict(
        num_candidates=10,
        slate_size=2,
        convert_to_discrete_action_space=True,
        collector_env_num=512,
        n_evaluator_episode=512,
    ),
    policy=dict(
        exploration=EGreedyParameters(epsilon_schedule=0.15),
        discount_factor=0.99,
        double=False,
        # Linear values. Slates differ by far less than the noise of a return, and a hidden layer loses that signal.
        model=dict(encoder_hidden_size_list=[], rescale_inputs=False),
        learn=dict(
            batch_size=512,
            learning_rate=3e-2,
            learning_rate_factor=LinearSchedule(1.0, 0.01, 3_000_000),
            target_theta=0.5,
            update_per_collect=1,
        ),
        collect=dict(n_sample=512),
        other=dict(replay_buffer=dict(replay_buffer_size=20_000)),
    ),
)
create_config = EasyDict(
    env=dict(type="recsim", import_names=["ding_ext.envs"]),
    env_manager=dict(type="base"),
    policy=dict(type="batched_dqn"),
)
