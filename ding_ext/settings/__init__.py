"""Loading, overriding, validating and saving a config."""
