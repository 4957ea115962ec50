"""Control logs: recorded episodes to learn from, to judge a policy on, or to start a run with."""
