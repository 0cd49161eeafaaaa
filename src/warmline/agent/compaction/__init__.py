"""Shortens a history that is too long for the provider, or too dear to carry.

KV cache effect: writing a checkpoint only reads the cache. Putting it in place of old turns is a
declared break that keeps the head.
"""
