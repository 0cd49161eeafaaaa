"""Reads Claude Code's and Codex's set-up in place: rules, hooks, servers and instructions.

Start at `sources.py`. Rules that restrict always apply. Whatever allows a call or starts a program
is a grant, and waits for the user's consent.

KV cache effect: a repository's shared instructions form the project tier, which a session freezes
when it starts. Personal instructions and what hooks print are appended as notes.
"""
