"""The slash commands. To add one, put an async function under `@command` in any module here.

KV cache effect: none, except where a command says so. One that would break a warm cache states the
price first.
"""
