"""A fleet's worker: runs one task in its own worktree, and keeps nothing afterwards.

KV cache effect: each task forks the shared prefix. A second attempt goes on from the saved log.
"""
