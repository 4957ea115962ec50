"""20-bit BitFlip: DQN with hindsight replay."""

from easydict import EasyDict

from ding_ext.exploration import EGreedyParameters, LinearSchedule

main_config = EasyDict(
    exp_name="bitflip",
    max_env_step=500_000,
    eval_every=1_024,
    env=dict(n_bits=20, collector_env_num=256, n_evaluator_episode=512, stop_value=0.985),
    policy=dict(
        exploration=EGreedyParameters(epsilon_schedule=0.11),
        her=dict(strategy="future", probability=0.48),
        discount_factor=0.99,
        reward_shift=-1.0,  # every step costs 1, so values count the steps to the goal
        target_clip=(-100.0, 0.0),  # -1 / (1 - discount_factor) to 0
        double=False,
        model=dict(encoder_hidden_size_list=[160], init_scale=0.11),
        learn=dict(
            optimizer="muon",
            batch_size=416,
            learning_rate=2.2e-2,
            learning_rate_factor=LinearSchedule(1.0, 0.25, 20_000),  # longer runs, on more bits, need it to settle
            betas=(0.47, 0.99),
            target_theta=0.9,
            weight_decay=0.77,
            update_per_collect=4,
        ),
        collect=dict(n_sample=256),
        other=dict(replay_buffer=dict(replay_buffer_size=10_240)),
    ),
)
create_config = EasyDict(
    env=dict(type="bitflip", import_names=["ding_ext.envs"]),
    env_manager=dict(type="base"),
    policy=dict(type="batched_dqn"),
)
