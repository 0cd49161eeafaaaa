"""HTTP to the provider: where a request goes, its credential, one attempt, and when to retry.

KV cache effect: none. A retry sends the same bytes, and nothing here changes a body.
"""
