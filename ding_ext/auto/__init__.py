"""`policy.type=auto`: looks at the env, then derives the settings."""
