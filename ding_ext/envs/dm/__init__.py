"""DeepMind-style environments: the adapter, and dm_control and bsuite by name."""
