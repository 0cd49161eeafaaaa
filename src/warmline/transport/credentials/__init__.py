"""Where credentials come from, where they are kept, and how they stay out of logs.

KV cache effect: none. A credential travels in headers, and is never part of a session.
"""
