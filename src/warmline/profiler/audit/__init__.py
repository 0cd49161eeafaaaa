"""Explains what transcripts were billed for: each rewrite, its cause, and what it cost.

`calls.explain_paths` is the plain way in. `index` and `report` give the same figures, summed,
without reading unchanged files again.

KV cache effect: none. It measures the breaks and waits of sessions that are over.
"""
