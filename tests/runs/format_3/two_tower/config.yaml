format: 3
exp_name: log
seed: 0
max_env_step: 1024
max_seconds: null
eval_every: 1000000000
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
  collector_env_num: 256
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
  num_candidates: 4
  slate_size: 1
  ragged: false
env_manager:
  type: base
  overlap: false
policy:
  type: two_tower
  cuda: false
  embedding_size: 4
  learn:
    batch_size: 32
    learning_rate: 0.4
data:
  path: log.csv
  encoding: utf-8
  decimal: null
  verbatim: []
  columns:
    session: null
    step: null
    time: null
    user: null
    item: null
    position: null
    click: null
    reward: null
    propensity: null
    user_features: null
    item_features: null
    response_features: null
    categorical: []
    ignore: []
  propensity: conditional
  holdout: 0.2
  holdout_by: null
  catalogue: run
