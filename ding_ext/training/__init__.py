"""The loop, a run that can pause, a race of runs, and their supervision."""
