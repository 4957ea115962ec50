format: 3
exp_name: Buyer
seed: 0
max_env_step: 100
max_seconds: null
eval_every: 48
eval_share: null
checkpoint_seconds: 30.0
threads: 1
callbacks: []
baseline: random
init_from: null
demonstrations: null
module_path: []
env:
  type: gymnasium
  import_names: []
  collector_env_num: 4
  evaluator_env_num: null
  n_evaluator_episode: 2
  max_evaluator_episode: null
  track: []
  limits: {}
  choose_from: offers
  ignore_obs: []
  max_eval_steps: 100000
  largest_bound: 1000000.0
  judged_by: return
  stop_value: null
  stop_margin: 0.0
  flatten_obs: false
  rescale_actions: false
  env_id: tests.runs.stored_envs:Buyer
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
  discount_factor: 1.0
  normalize_rewards: false
  model:
    encoder_hidden_size_list:
    - 8
    activation: relu
    init_scale: 1.0
    rescale_inputs: false
    layer_norm: false
    recurrent: false
    encoder: null
    encoder_kwargs: {}
    grid_codes: null
  learn:
    batch_size: 8
    optimizer: muon
    learning_rate: 0.01
    learning_rate_factor: null
    anneal: true
    betas:
    - 0.9
    - 0.99
    weight_decay: 0.03
    grad_clip_value: 1.0
    weight_averaging: null
    epoch_per_collect: 6
    clip_ratio: 0.2
    entropy_weight: 0.05
    entropy_fade: 1.0
    entropy_in_reward: false
    adv_norm: true
  collect:
    n_sample: 16
    gae_lambda: 0.3
  exploration:
    path: ding_ext.exploration:Categorical
  normalize_observations: true
  relative_goals: false
  curiosity: null
  normalize_values: true
  discount_cuts: true
