"""Open Bandit Pipeline's doubly robust estimate and its interval, for benchmarks.estimators. Run in OBP's own venv."""

import json
import sys
import time

import numpy as np
import pandas as pd
from obp.ope import DoublyRobust, RegressionModel
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression


def estimate(path: str, target: np.ndarray, model: object) -> float:
    log = pd.read_csv(path)
    segment, items = log.user_segment.map("abc".index).to_numpy(), log.item.max() + 1
    feedback = {"action": log.item.to_numpy(), "reward": log.click.to_numpy(), "position": np.zeros(len(log), int)}
    rewards = RegressionModel(base_model=model, n_actions=int(items)).fit_predict(
        context=np.eye(3)[segment], n_folds=2, random_state=0, **feedback
    )
    inputs = feedback | {"pscore": log.propensity.to_numpy(), "action_dist": np.eye(items)[target[segment], :, None]}
    inputs["estimated_rewards_by_reg_model"] = rewards
    DoublyRobust().estimate_interval(n_bootstrap_samples=100, random_state=0, **inputs)
    return float(DoublyRobust().estimate_policy_value(**inputs))


if __name__ == "__main__":
    results = []
    for model in LogisticRegression(max_iter=1000), HistGradientBoostingClassifier(max_iter=30, random_state=0):
        began = time.process_time()
        values = [estimate(path, np.array(json.loads(sys.argv[1])), model) for path in sys.argv[2:]]
        results.append({"values": values, "seconds": time.process_time() - began})
    print(json.dumps(results))
