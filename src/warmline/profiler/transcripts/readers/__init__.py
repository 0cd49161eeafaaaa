"""One module a format: `recognises` knows it by a record, and `read` yields its calls in order.

KV cache effect: none. A reader reports what a client did to its own cache.
"""
