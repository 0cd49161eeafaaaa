"""Five ways for the model to see a repository, chosen with `--context`.

KV cache effect: `listing` and `map` add text to the project tier. It is taken from the commit, so
a team shares it, and frozen when the session starts. What differs from the commit is appended as
notes; a focused map and search results are tool results. `shell` has its own frozen tool list.
"""
