"""What the model can do: files, searches and commands, with the rules that limit them.

KV cache effect: the specs are part of the stable tier, so they hold nothing about a user, a mode or
a machine. Output is bounded once, before it enters the history, and a file that is read again costs
only what changed.
"""
