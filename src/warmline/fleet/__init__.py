"""Many headless agents on one commit. Start at `coordinator.py`, and at `worker.py` for a task.

The coordinator keeps all that lasts: results, logs and work in progress. A worker keeps nothing,
and knows only the messages of `messages.py`, so it can be a local process or a Ray task.

    before any request   tasks, policies, plan, orders
    the coordinator      liaison, gate, warmth, saved, results, repository, report
    a worker             link, worktree, staging, leftovers, forks, priming
    between them         local and channel, or cluster

KV cache effect: every task is a fork of one session, which holds the head and the briefing. That
prefix is written once before the tasks start, and kept alive while some of them are still queued.
"""
