exp_name: pendulum_td3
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
  env_id: Pendulum-v1
  kwargs: {}
  max_episode_steps: null
  terminate_on_goal: false
env_manager:
  type: base
policy:
  type: batched_td3
  cuda: false
  discount_factor: 0.96
  model:
    encoder_hidden_size_list:
    - 4
    activation: relu
    init_scale: 1.0
    rescale_inputs: true
  learn:
    batch_size: 4
    learning_rate: 0.015
    learning_rate_factor: null
    betas:
    - 0.7
    - 0.99
    weight_decay: 0.0
    grad_clip_value: null
    update_per_collect: 14
    target_theta: 0.12
    target_update_freq: null
    actor_update_freq: 2
    noise_sigma: 0.2
    noise_clip: 0.5
    action_penalty: 0.15
  collect:
    n_sample: 6
  random_collect_size: 0
  other:
    replay_buffer:
      replay_buffer_size: 100000
      max_megabytes: null
  nstep: 3
  reward_shift: 0.0
  her: null
  exploration:
    path: ding_ext.exploration:OUProcess
    mu: 0.0
    theta: 0.15
    sigma: 0.2
    dt: 0.01
