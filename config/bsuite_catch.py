"""bsuite's catch: DQN."""

from easydict import EasyDict

from ding_ext.exploration import EGreedyParameters

main_config = EasyDict(
    exp_name="bsuite_catch",
    max_env_step=90_000,  # bsuite's 10,000 episodes
    eval_every=2_000,
    env=dict(bsuite_id="catch/0", collector_env_num=16, n_evaluator_episode=100, stop_value=0.99),
    policy=dict(
        exploration=EGreedyParameters(epsilon_schedule=0.1),
        model=dict(rescale_inputs=False),
        learn=dict(batch_size=64, learning_rate=3e-3, target_theta=0.05, update_per_collect=16),
        collect=dict(n_sample=64),
    ),
)
create_config = EasyDict(
    env=dict(type="dm_bsuite", import_names=["ding_ext.envs"]),
    env_manager=dict(type="base"),
    policy=dict(type="batched_dqn"),
)
