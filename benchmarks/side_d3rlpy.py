"""d3rlpy's defaults on a control log, in a venv of its own: side_d3rlpy.py LOG ALGORITHM SECONDS FOLDER.

It saves its greedy policy as TorchScript whenever its CPU time has grown by half, in a file named after that time.
"""

import sys
import time

import d3rlpy
import numpy as np
import pandas as pd
import torch


def main(log: str, algorithm: str, seconds: float, folder: str) -> None:
    torch.set_num_threads(1)
    d3rlpy.seed(0)
    rows = pd.read_parquet(log)
    obs, action = (rows.filter(regex=f"^{part}").to_numpy(np.float32) for part in ("obs", "action"))
    is_last, ended = (rows.episode != rows.episode.shift(-1)).to_numpy(), rows.terminated.to_numpy() > 0
    dataset = d3rlpy.dataset.MDPDataset(obs, action, rows.reward.to_numpy(np.float32), ended, is_last & ~ended)
    # Its continuous policies act within [-1, 1], so its manual asks for this scaler.
    scaler = {} if algorithm.startswith("Discrete") else {"action_scaler": d3rlpy.preprocessing.MinMaxActionScaler()}
    learner = getattr(d3rlpy.algos, f"{algorithm}Config")(**scaler).create()
    spent, due, began = 0.0, 1.0, time.process_time()
    options = dict(logger_adapter=d3rlpy.logging.NoopAdapterFactory(), show_progress=False)
    for _ in learner.fitter(dataset, n_steps=10**8, n_steps_per_epoch=100, **options):
        spent += time.process_time() - began
        if spent >= min(due, seconds):
            learner.save_policy(f"{folder}/{spent:.1f}.pt")
            due = 1.5 * spent
        if spent >= seconds:
            return
        began = time.process_time()


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], float(sys.argv[3]), sys.argv[4])
