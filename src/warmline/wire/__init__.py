"""The providers' formats: typed conversations in, bytes out, and back. No I/O and no clock.

KV cache effect: this is where the bytes are decided. Encoding is a pure function of its input, and
a marker is a key added to an existing block, so moving one never changes a block's shape. Stored
sessions are encoded again on resume: a change to an encoder is a cache break for all of them.
"""
