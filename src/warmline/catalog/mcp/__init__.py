"""MCP servers as sources of catalog entries.

KV cache effect: none. A server's tools never join the head, so its changes are appended as notes.
"""
