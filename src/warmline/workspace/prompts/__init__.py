"""What each strategy says to the model.

KV cache effect: these texts join the head, which a session freezes when it starts.
"""

from pathlib import Path


def prompt(name: str) -> str:
    return Path(__file__).with_name(f"{name}.md").read_text("utf-8").strip()
