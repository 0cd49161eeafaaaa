"""The agent: its loop, its notes, and everything that decides what is sent next.

KV cache effect: it only appends. The head is frozen when a session starts, changing state arrives
as notes, and a guard checks each encoded request against the last. The few actions that must break
the cache are priced and logged first.
"""
