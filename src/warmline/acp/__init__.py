"""The Agent Client Protocol: the same agent in an editor, as a front end on its events.

KV cache effect: none of its own. What the editor attaches is part of the user's message, and its
MCP servers join the catalog, not the head.
"""
