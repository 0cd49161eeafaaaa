"""Settings, where they are kept, and which repositories may set them.

KV cache effect: none on a running session. The settings that shape requests are frozen in the log
when a session starts, so editing them later changes new sessions only.
"""
