"""Counts and limits what a run spends.

KV cache effect: none. Learned figures feed budgets and forecasts, and never reach a prompt.
"""
