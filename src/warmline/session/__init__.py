"""The session log, and the conversation that is derived from it.

KV cache effect: this is what makes the cache contract hold across processes. Everything that the
model saw is stored as it was sent, so a restart, an upgrade or a fork derives the same request.
"""
