"""Runs a two-node Ray cluster until its standard input closes, and prints the address. See `cluster` in test_ray."""

import sys

from ray.cluster_utils import Cluster

NODE = {"node_ip_address": "127.0.0.1", "include_dashboard": False, "num_gpus": 0, "resources": {"TPU": 0}}

if __name__ == "__main__":
    cluster = Cluster()
    try:
        for _ in range(2):
            cluster.add_node(num_cpus=1, object_store_memory=100 * 2**20, **NODE)
        print(cluster.address, flush=True)
        sys.stdin.read()
    finally:
        cluster.shutdown()
