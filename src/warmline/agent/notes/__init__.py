"""What the agent tells the model beside results: state, instructions and catalog changes.

KV cache effect: each note is appended after the history, and only when its value changes.
"""
