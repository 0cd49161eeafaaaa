"""Talks to the model: routes, requests, the guard, and switches of model or effort.

KV cache effect: the guard checks that each request extends the last. A switch that cannot be
appended is priced and declared first.
"""
