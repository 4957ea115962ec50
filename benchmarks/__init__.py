"""Speed, memory and learning, measured. See docs/results.md and docs/results.md."""
