"""Explains each relayed request: which one it follows, and whether it broke the cache.

KV cache effect: none. It only reads copies of what was relayed.
"""
