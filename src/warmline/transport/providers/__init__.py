"""The providers whose URL or credential needs code. Any other is only an entry in `rules.toml`.

KV cache effect: clouds keep a cache for each region, so a session keeps the URL that it began with.
"""
