"""The run folder: metrics, result, checkpoints and pictures; and progress on the terminal."""
