"""`--repair`: gives another client an append-only prefix. Start at `mend.py`.

Each repair is a pure function of a request and what was sent upstream before it. `mender.py`
remembers what was sent.

KV cache effect: keeps it. Tools, system prompt and history are sent again as they were first
sent, what changed is appended as a note, and missing markers are added.
"""
