"""Replays the timing of past sessions under other wait policies. Every figure is simulated.

KV cache effect: none. No request is sent.
"""
