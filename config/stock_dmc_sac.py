"""dm_control's cartpole, balance: DI-engine's own SAC. `ding -m serial` runs this file too."""

from easydict import EasyDict

main_config = EasyDict(
    exp_name="stock_dmc_sac",
    max_env_step=30_000,
    env=dict(
        domain="cartpole",
        task="balance",
        action_repeat=8,
        flatten_obs=True,
        collector_env_num=4,
        evaluator_env_num=5,
        n_evaluator_episode=5,
        stop_value=950,
    ),
    policy=dict(
        model=dict(obs_shape=5, action_shape=1),
        random_collect_size=1_000,
        # These episodes end only at the time limit, through which DI-engine bootstraps only with ignore_done.
        learn=dict(
            batch_size=128, update_per_collect=8, learning_rate_q=1e-3, learning_rate_policy=1e-3, ignore_done=True
        ),
        collect=dict(n_sample=8),
        eval=dict(evaluator=dict(eval_freq=1_000)),
    ),
)
create_config = EasyDict(
    env=dict(type="dm_control", import_names=["ding_ext.envs"]),
    env_manager=dict(type="base"),
    policy=dict(type="sac"),
)
