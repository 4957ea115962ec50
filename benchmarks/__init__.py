"""Speed, memory and learning, measured. See docs/performance.md and docs/results.md."""
