"""The loop, evaluation, and the supervision of a run."""
