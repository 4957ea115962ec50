"""20-bit BitFlip: DQN with hindsight replay."""

from easydict import EasyDict

from ding_ext.exploration import EGreedyParameters, LinearSchedule

main_config = EasyDict(
    exp_name="bitflip",
    max_env_step=500_000,
    eval_every=5_120,
    env=dict(n_bits=20, collector_env_num=128, n_evaluator_episode=512, stop_value=0.985),
    policy=dict(
        exploration=EGreedyParameters(epsilon_schedule=0.03),
        her=dict(strategy="future", probability=0.7),
        discount_factor=0.99,
        reward_shift=-1.0,  # every step costs 1, so values count the steps to the goal
        target_clip=(-100.0, 0.0),  # -1 / (1 - discount_factor) to 0
        double=False,
        model=dict(encoder_hidden_size_list=[256], init_scale=0.2),
        learn=dict(
            batch_size=256,
            learning_rate=7e-3,
            learning_rate_factor=LinearSchedule(1.0, 0.3, 150_000),  # longer runs, on more bits, need it to settle
            betas=(0.6, 0.99),
            target_theta=0.5,
            weight_decay=0.1,
            update_per_collect=3,
        ),
        collect=dict(n_sample=512),
        other=dict(replay_buffer=dict(replay_buffer_size=10_000)),
    ),
)
create_config = EasyDict(
    env=dict(type="bitflip", import_names=["ding_ext.envs"]),
    env_manager=dict(type="base"),
    policy=dict(type="batched_dqn"),
)
