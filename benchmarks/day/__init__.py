"""The headline benchmark: each harness replays the same day. See benchmarks/results/day.md."""
