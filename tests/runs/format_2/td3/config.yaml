exp_name: pendulum_td3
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
  rescale_actions: true
  env_id: Pendulum-v1
  kwargs: {}
  wrappers: []
  max_episode_steps: 12
  terminate_on_goal: false
  info_mask: true
env_manager:
  type: base
  overlap: false
policy:
  type: batched_td3
  cuda: false
  discount_factor: 0.945
  normalize_observations: false
  relative_goals: false
  normalize_rewards: true
  model:
    encoder_hidden_size_list:
    - 8
    activation: relu
    init_scale: 1.4
    rescale_inputs: true
    layer_norm: false
    recurrent: false
    encoder: null
    encoder_kwargs: {}
    grid_codes: null
  learn:
    batch_size: 8
    optimizer: muon
    learning_rate: 0.035
    learning_rate_factor: null
    betas:
    - 0.62
    - 0.99
    weight_decay: 0.0
    grad_clip_value: null
    weight_averaging: null
    update_per_collect: 11
    target_theta: 0.19
    target_update_freq: null
    actor_update_freq: 2
    noise_sigma: 0.2
    noise_clip: 0.5
    action_penalty: 0.09
  collect:
    n_sample: 8
  curiosity: null
  exploration:
    path: ding_ext.exploration:AdditiveNoise
    noise_schedule:
      type: constant
      initial_value: 0.1
    evaluation_noise: 0.0
    noise_as_percentage_from_action_space: true
    noise_timescales: []
  random_collect_size: 16
  explore_until_rewarded: false
  other:
    replay_buffer:
      replay_buffer_size: 100000
      max_megabytes: null
  nstep: 3
  reward_shift: 1.0
  reward_scale: 0.5
  target_clip: null
  her: null
  max_nonzeros: null
  twin_minimum: true
