"""HTTP to the provider: one attempt, and when to make another.

KV cache effect: none. A retry sends the same bytes, and nothing here reads or changes a body.
"""
