exp_name: run
seed: 0
max_env_step: 64
eval_every: 64
checkpoint_seconds: 30.0
threads: 1
module_path: []
env:
  type: bitflip
  import_names:
  - tests.toys
  collector_env_num: 4
  evaluator_env_num: null
  n_evaluator_episode: 8
  max_eval_steps: 100000
  stop_value: null
  flatten_obs: false
  rescale_actions: false
  n_bits: 4
env_manager:
  type: base
policy:
  type: batched_dqn
  cuda: false
  discount_factor: 0.99
  model:
    encoder_hidden_size_list:
    - 8
    activation: relu
    init_scale: 1.0
    rescale_inputs: true
    dueling: true
  learn:
    batch_size: 8
    optimizer: adam
    learning_rate: 0.001
    learning_rate_factor: null
    betas:
    - 0.9
    - 0.999
    weight_decay: 0.0
    grad_clip_value: null
    update_per_collect: 2
    target_theta: 0.01
    target_update_freq: null
  collect:
    n_sample: 16
  random_collect_size: 0
  other:
    replay_buffer:
      replay_buffer_size: 40
      max_megabytes: null
  nstep: 1
  reward_shift: 0.0
  her: null
  exploration:
    path: ding_ext.exploration:ParameterNoise
    sigma: 0.5
  double: true
  target_clip: null
