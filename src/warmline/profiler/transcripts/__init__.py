"""Finds other agents' transcripts and reads each into one kind of record, the call.

KV cache effect: none. Stores are only read, and no request is made.
"""
