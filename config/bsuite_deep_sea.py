"""bsuite's deep sea, size 20: bootstrapped DQN whose heads are linear, and so a table each."""

from easydict import EasyDict

from ding_ext.exploration import BootstrappedParameters

main_config = EasyDict(
    exp_name="bsuite_deep_sea",
    max_env_step=300_000,  # bsuite's 10,000 episodes at size 30
    eval_every=2_000,
    env=dict(bsuite_id="deep_sea/5", collector_env_num=16, n_evaluator_episode=2, stop_value=0.9),
    policy=dict(
        # A weight keeps its random start until its cell is visited, so it is its own prior.
        exploration=BootstrappedParameters(epsilon_schedule=0.0, architecture_num_q_heads=10, prior_scale=0.0),
        double=False,
        max_nonzeros=1,
        model=dict(encoder_hidden_size_list=[], dueling=False, init_scale=20.0, rescale_inputs=False),
        # With a short memory, Adam does not overshoot on a weight that is seldom sampled.
        learn=dict(batch_size=1_024, learning_rate=5e-3, betas=(0.0, 0.9), target_theta=1.0, update_per_collect=1),
        collect=dict(n_sample=16),
        other=dict(replay_buffer=dict(replay_buffer_size=50_000)),
    ),
)
create_config = EasyDict(
    env=dict(type="dm_bsuite", import_names=["ding_ext.envs"]),
    env_manager=dict(type="base"),
    policy=dict(type="batched_dqn"),
)
