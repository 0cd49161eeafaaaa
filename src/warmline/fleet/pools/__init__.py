"""Where a fleet's workers run: local processes, or a Ray cluster.

KV cache effect: none.
"""
