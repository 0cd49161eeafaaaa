"""Decides what of a result enters the history, and writes the fold. No I/O and no clock.

The agent and the replay of recorded sessions run the same code. Start at `pipeline.py`.

KV cache effect: a result is shaped once, before it is first sent. Only a fold replaces what was
sent, and that is a declared break.
"""
