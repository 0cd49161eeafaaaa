"""Explains what transcripts were billed for: each rewrite, its cause, and what it cost.

`calls.explain_paths` gives every call with its cause and cost. The command takes a faster path to
the same figures: `scan` sums each changed file into rows (`summing`), and `report` adds those up.

KV cache effect: none. It measures the breaks and waits of sessions that are over.
"""
