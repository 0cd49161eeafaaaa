"""A scripted provider that bills by the real rules, for tests, the demo and experiments.

KV cache effect: it plays the cache. Its figures are simulated, and never proof of a real bill.
"""
