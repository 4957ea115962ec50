"""RecSim's interest evolution, slates of 3 out of 10: SlateQ."""

from easydict import EasyDict

from ding_ext.exploration import EGreedyParameters, LinearSchedule

main_config = EasyDict(
    exp_name="recsim_slateq",
    max_env_step=1_200_000,
    eval_every=200_000,
    env=dict(
        scenario="interest_evolution", num_candidates=10, slate_size=3, collector_env_num=256, n_evaluator_episode=512
    ),
    policy=dict(
        exploration=EGreedyParameters(epsilon_schedule=LinearSchedule(0.5, 0.05, 300_000)),
        discount_factor=1.0,
        reward_scale=0.1,
        model=dict(encoder_hidden_size_list=[128]),
        learn=dict(
            batch_size=512,
            learning_rate=4e-3,
            weight_decay=0.1,
            learning_rate_factor=LinearSchedule(1.0, 0.02, 1_200_000),
            target_theta=0.2,
            update_per_collect=1,
        ),
        collect=dict(n_sample=256),
        other=dict(replay_buffer=dict(replay_buffer_size=200_000, max_megabytes=600)),
    ),
)
create_config = EasyDict(
    env=dict(type="recsim", import_names=["ding_ext.envs"]),
    env_manager=dict(type="base"),
    policy=dict(type="slateq"),
)
