"""Runs one scripted task through real harnesses, Warmline among them, and scores what they send.

KV cache effect: none of its own. It bills each harness's requests with the simulator, so its
figures are simulated; the requests are the ones that the harness really sent.
"""
