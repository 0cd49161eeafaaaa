"""Reads the text of each agent's sessions. `profiler.transcripts` has already read their bills.

KV cache effect: none. Files are only read.
"""
