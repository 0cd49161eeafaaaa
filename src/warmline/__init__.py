"""Warmline: a coding agent that never rewrites what it sent.

KV cache effect: none of its own. This module only names the public API.
"""
