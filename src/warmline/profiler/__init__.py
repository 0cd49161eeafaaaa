"""Shows where any agent loses its prompt cache, from its requests or its transcripts.

KV cache effect: none. It only reads, except where the proxy is asked to keep a cache warm.
"""
