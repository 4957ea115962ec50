"""20-bit BitFlip: DQN with hindsight replay."""

from easydict import EasyDict

from ding_ext.exploration import EGreedyParameters, LinearSchedule

main_config = EasyDict(
    exp_name="bitflip",
    max_env_step=500_000,
    eval_every=2_560,
    env=dict(n_bits=20, collector_env_num=128, n_evaluator_episode=512, stop_value=0.985),
    policy=dict(
        exploration=EGreedyParameters(epsilon_schedule=0.03),
        her=dict(strategy="future", probability=0.67),
        discount_factor=0.99,
        reward_shift=-1.0,  # every step costs 1, so values count the steps to the goal
        target_clip=(-100.0, 0.0),  # -1 / (1 - discount_factor) to 0
        double=False,
        model=dict(encoder_hidden_size_list=[224], init_scale=0.11),
        learn=dict(
            optimizer="muon",
            batch_size=384,
            learning_rate=1.5e-2,
            learning_rate_factor=LinearSchedule(1.0, 0.25, 60_000),  # longer runs, on more bits, need it to settle
            betas=(0.5, 0.99),
            target_theta=0.8,
            weight_decay=0.55,
            update_per_collect=3,
        ),
        collect=dict(n_sample=512),
        other=dict(replay_buffer=dict(replay_buffer_size=5_120)),
    ),
)
create_config = EasyDict(
    env=dict(type="bitflip", import_names=["ding_ext.envs"]),
    env_manager=dict(type="base"),
    policy=dict(type="batched_dqn"),
)
