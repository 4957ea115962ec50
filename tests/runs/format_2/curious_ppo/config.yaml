exp_name: cartpole_ppo
seed: 0
max_env_step: 100
max_seconds: null
eval_every: 48
eval_share: null
checkpoint_seconds: 30.0
threads: 1
callbacks: []
init_from: null
module_path: []
env:
  type: gymnasium
  import_names:
  - ding_ext.envs
  collector_env_num: 4
  evaluator_env_num: null
  n_evaluator_episode: 2
  max_eval_steps: 100000
  largest_bound: 1000000.0
  judged_by: return
  stop_value: null
  stop_margin: 0.0
  flatten_obs: false
  rescale_actions: false
  env_id: CartPole-v1
  kwargs: {}
  wrappers: []
  max_episode_steps: null
  terminate_on_goal: false
  info_mask: true
env_manager:
  type: base
  overlap: false
policy:
  type: batched_ppo
  cuda: false
  discount_factor: 0.985
  normalize_observations: true
  relative_goals: false
  normalize_rewards: false
  model:
    encoder_hidden_size_list:
    - 8
    activation: tanh
    init_scale: 1.0
    rescale_inputs: false
    layer_norm: false
    recurrent: false
    encoder: null
    encoder_kwargs: {}
    grid_codes: null
  learn:
    batch_size: 8
    optimizer: adam
    learning_rate: 0.02
    learning_rate_factor: null
    betas:
    - 0.75
    - 0.99
    weight_decay: 0.0
    grad_clip_value: null
    weight_averaging: null
    epoch_per_collect: 4
    clip_ratio: 0.2
    entropy_weight: 0.0
    adv_norm: true
  collect:
    n_sample: 32
    gae_lambda: 0.9
  curiosity:
    path: ding_ext.policies.curiosity:RND
    weight:
      type: constant
      initial_value: 1.0
    width: 4
    batch_size: 128
    learning_rate: 0.001
  exploration:
    path: ding_ext.exploration:Categorical
