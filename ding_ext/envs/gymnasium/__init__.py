"""Gymnasium's envs and vector envs: loading them, and their adapters to the loop."""
