"""CartPole-v1: DQN."""

from easydict import EasyDict

from ding_ext.exploration import EGreedyParameters, LinearSchedule

main_config = EasyDict(
    exp_name="cartpole_dqn",
    max_env_step=300_000,
    eval_every=4_096,
    env=dict(env_id="CartPole-v1", collector_env_num=16, n_evaluator_episode=50, stop_value=495),
    policy=dict(
        exploration=EGreedyParameters(epsilon_schedule=LinearSchedule(1.0, 0.05, 10_000)),
        nstep=5,
        random_collect_size=1_000,
        learn=dict(batch_size=128, learning_rate=2e-3, target_theta=0.05, update_per_collect=32),
        collect=dict(n_sample=256),
    ),
)
create_config = EasyDict(
    env=dict(type="gymnasium", import_names=["ding_ext.envs"]),
    env_manager=dict(type="base"),
    policy=dict(type="batched_dqn"),
)
