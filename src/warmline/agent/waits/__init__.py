"""Manages the cache while the agent waits for a tool, a subagent or a person.

KV cache effect: keep-alives repeat the last request, which only extends its lifetime.
Going on from a checkpoint is a declared break.
"""
