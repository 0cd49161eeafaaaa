"""The interactive terminal: a front end on the agent's events, inline with native scrollback.

KV cache effect: none of its own. It shows the cache's state, and states the price before a command
that would break it.
"""
