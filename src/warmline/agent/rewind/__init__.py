"""Takes the conversation and the files back to an earlier turn.

KV cache effect: a rewound session is a fork, so its first request extends one that was sent before.
"""
