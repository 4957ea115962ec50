format: 3
exp_name: log
seed: 0
max_env_step: 256
max_seconds: null
eval_every: 48000
eval_share: null
checkpoint_seconds: 30.0
threads: 1
callbacks: []
baseline: random
init_from: null
demonstrations: null
module_path: []
env:
  type: log
  import_names: []
  collector_env_num: 8
  evaluator_env_num: null
  n_evaluator_episode: 20
  max_evaluator_episode: 100000
  track: []
  limits: {}
  choose_from: null
  ignore_obs: []
  max_eval_steps: 100000
  largest_bound: 1000000.0
  judged_by: return
  stop_value: null
  stop_margin: 0.0
env_manager:
  type: base
  overlap: false
policy:
  type: iql
  cuda: false
  discount_factor: 1.0
  normalize_rewards: false
  model:
    encoder_hidden_size_list:
    - 8
    activation: relu
    init_scale: 1.0
    rescale_inputs: false
    layer_norm: true
    recurrent: false
    encoder: null
    encoder_kwargs: {}
    grid_codes: null
  learn:
    batch_size: 8
    optimizer: muon
    learning_rate: 0.004
    learning_rate_factor: null
    anneal: true
    betas:
    - 0.9
    - 0.99
    weight_decay: 0.03
    grad_clip_value: null
    weight_averaging: null
    update_per_collect: 32
    target_theta: 0.1
    target_update_freq: null
    actor_update_freq: 2
    expectile: 0.7
    caution: 0.0003
  collect:
    n_sample: 256
  exploration:
    path: ding_ext.exploration:ContinuousEntropy
    noise_schedule:
      type: constant
      initial_value: 0.1
    evaluation_noise: 0.0
    noise_as_percentage_from_action_space: false
    noise_timescales: []
  normalize_observations: true
  relative_goals: false
  curiosity: null
  random_collect_size: 0
  explore_until_rewarded: false
  other:
    replay_buffer:
      replay_buffer_size: 100000
      max_megabytes: null
  nstep: 1
  reward_shift: 0.0
  reward_scale: 1.0
  target_clip: null
  her: null
  max_nonzeros: null
data:
  path: log.csv
  encoding: utf-8
  decimal: null
  verbatim: []
  columns:
    episode: null
    step: null
    obs: null
    action: null
    reward: null
    terminated: null
    ignore: []
  holdout: 0.2
