"""Runs the model's tool calls: permissions, hooks, jobs and subagents.

KV cache effect: results are appended. Modes and permissions refuse a call when it runs, and never
change the tool list.
"""
