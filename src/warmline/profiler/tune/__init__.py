"""Recommends a cache lifetime for each role, and changes agents' settings so that it can be undone.

KV cache effect: none on a running session. A changed setting alters the lifetime that an agent's
later requests ask for, or whether it prunes old tool results.
"""
