exp_name: cartpole_ppo
seed: 0
max_env_step: 16
eval_every: 8
checkpoint_seconds: 30.0
threads: 1
module_path: []
env:
  type: gymnasium
  import_names:
  - ding_ext.envs
  collector_env_num: 2
  evaluator_env_num: null
  n_evaluator_episode: 2
  max_eval_steps: 100000
  stop_value: null
  flatten_obs: false
  rescale_actions: false
  env_id: CartPole-v1
  kwargs: {}
  max_episode_steps: null
  terminate_on_goal: false
env_manager:
  type: base
policy:
  type: batched_ppo
  cuda: false
  discount_factor: 0.985
  model:
    encoder_hidden_size_list:
    - 4
    activation: tanh
    init_scale: 1.0
    rescale_inputs: false
  learn:
    batch_size: 4
    learning_rate: 0.02
    learning_rate_factor: null
    betas:
    - 0.75
    - 0.99
    weight_decay: 0.0
    grad_clip_value: null
    epoch_per_collect: 4
    clip_ratio: 0.2
    entropy_weight: 0.0
    adv_norm: true
  collect:
    n_sample: 6
    gae_lambda: 0.9
  exploration:
    path: ding_ext.exploration:Categorical
