"""From a config and its overrides to checked, frozen plans."""
