exp_name: stock_bitflip_dqn
max_env_step: 100
env:
  type: bitflip
  import_names:
  - ding_ext.envs
  collector_env_num: 8
  evaluator_env_num: 8
  n_evaluator_episode: 2
  max_eval_steps: 100000
  largest_bound: 1000000.0
  judged_by: return
  stop_value: 0.98
  stop_margin: 0.0
  flatten_obs: false
  rescale_actions: true
  n_bits: 3
policy:
  model:
    obs_shape: 6
    action_shape: 3
    encoder_hidden_size_list:
    - 8
    - 8
  discount_factor: 0.8
  learn:
    batch_size: 128
    learning_rate: 0.002
    update_per_collect: 8
    target_update_freq: 50
  collect:
    n_sample: 64
  eval:
    evaluator:
      eval_freq: 100
  other:
    eps:
      type: linear
      start: 1.0
      end: 0.1
      decay: 3000
  type: dqn
env_manager:
  type: base
  overlap: false
seed: 0
max_seconds: null
eval_every: 10000
eval_share: null
checkpoint_seconds: 30.0
threads: 1
callbacks: []
init_from: null
module_path: []
