"""Runs many headless agents on one commit.

    coordinator/   plans the tasks, admits each request, and stores results, logs and work
    worker/        runs one task in its own worktree, and keeps nothing afterwards
    pools/         where workers run: local processes, or Ray tasks

Both sides share `tasks`, `policies`, `results` and `messages`, which is all that a worker hears.

KV cache effect: every task is a fork of one session, which holds the head and the briefing. That
prefix is written once before the tasks start, and kept alive while some of them are still queued.
"""
