"""A proxy that records, explains and mends the requests of any client.

KV cache effect: none by default, since bytes pass through unchanged. On request it mends breaks,
lengthens the markers' lifetime, and sends keep-alives that repeat the client's last prompt.
"""

from warmline.profiler.proxy.server import Proxy, Recording

__all__ = ["Proxy", "Recording"]
