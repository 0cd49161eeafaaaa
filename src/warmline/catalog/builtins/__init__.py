"""Built-in tools that are too rare for the head, and are called through `use`.

KV cache effect: a definition is appended when the model first needs it.
"""
