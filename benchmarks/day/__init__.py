"""The headline benchmark: every harness works through the same day. See docs/benchmarks.md."""
