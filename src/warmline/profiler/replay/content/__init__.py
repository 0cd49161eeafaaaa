"""Replays recorded sessions, text and all, through the agent's admission, fold and wait policy.

The recorded actions are kept. A step that used something which a fold hid is charged a recall.

KV cache effect: none. No request is sent, and every figure is simulated.
"""
