"""One reader a format: a function from a `Source` to the calls that it records, in order.

KV cache effect: none. A reader reports what a client did to its own cache.
"""
