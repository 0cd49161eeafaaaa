"""The lab's HTTP server, in Warmline's three dialects and in Gemini's.

KV cache effect: it bills each request through the simulator, and refuses what the real API would.
"""

from warmline.lab.provider.server import LabProvider

__all__ = ["LabProvider"]
