"""Logs of a recommender: writing them, learning from them, and estimating a policy's value from them."""
