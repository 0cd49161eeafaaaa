"""KV cache effect: none."""
