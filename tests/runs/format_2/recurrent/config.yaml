exp_name: CartPole-v1
seed: 0
max_env_step: 64
max_seconds: null
eval_every: 32
eval_share: null
checkpoint_seconds: 30.0
threads: 1
callbacks: []
init_from: null
module_path: []
env:
  type: gymnasium
  import_names: []
  collector_env_num: 4
  evaluator_env_num: 2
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
  discount_factor: 0.99
  normalize_observations: true
  normalize_rewards: true
  model:
    encoder_hidden_size_list:
    - 8
    activation: relu
    init_scale: 1.0
    rescale_inputs: false
    layer_norm: true
    recurrent: true
    encoder: null
    encoder_kwargs: {}
    grid_codes: null
  learn:
    batch_size: 8
    optimizer: adam
    learning_rate: 0.003
    learning_rate_factor:
      type: linear
      initial_value: 1.0
      final_value: 0.3
      decay_steps: 500000
    betas:
    - 0.9
    - 0.999
    weight_decay: 0.0
    grad_clip_value: 1.0
    weight_averaging: 0.03
    epoch_per_collect: 4
    clip_ratio: 0.2
    entropy_weight: 0.003
    adv_norm: true
  collect:
    n_sample: 16
    gae_lambda: 0.9
  curiosity:
    path: ding_ext.policies.curiosity:EpisodicNovelty
    weight:
      type: constant
      initial_value: 1.0
    resolution: 0.5
  exploration:
    path: ding_ext.exploration:Categorical
