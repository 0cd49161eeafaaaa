"""The words that Warmline itself says to the model.

KV cache effect: `system.md` is the stable tier, so editing it costs every user's next session one
write. Sessions under way keep the text that they logged.
"""

import pkgutil


def prompt(name: str) -> str:
    return (pkgutil.get_data(__name__, f"{name}.md") or b"").decode().strip()
