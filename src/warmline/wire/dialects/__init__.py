"""One module for each provider API, and a registry that finds them by name.

KV cache effect: an encoder's bytes are the cached prefix. Changing them breaks the cache of every
stored session.
"""
