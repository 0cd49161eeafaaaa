"""Makes docs/terminal.svg from a real run in tmux, with the demo's scripted model."""

import io
import os
import re
import sys
import tempfile
from pathlib import Path

from rich.console import Console
from rich.terminal_theme import MONOKAI
from rich.text import Text

from tests.support.agents import CLAUDE
from tests.support.tmux import terminal
from warmline.lab import demo
from warmline.lab.provider import LabProvider

COLUMNS = 90


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, LabProvider(demo.script("python")) as lab:
        workspace = Path(scratch, "invoices")
        demo.copy_sample(workspace)
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        os.environ.clear()
        os.environ.update(PATH=path, HOME=scratch, LANG="C.UTF-8", ANTHROPIC_API_KEY="dummy")
        os.environ.update(WARMLINE_MODEL=CLAUDE, ANTHROPIC_BASE_URL=lab.url)
        with terminal(workspace, COLUMNS) as pane:
            pane.at_the_shell()
            pane.type("warmline --yes")
            pane.see("/help for commands")
            pane.type(demo.PROMPT)
            pane.until(lambda text: "now pass" in text and "keep-alive" in text)
            pane.idle()
            screen = pane.tmux("capture-pane", "-p", "-e", "-S", "-").rstrip()
            pane.press("C-d")
            pane.at_the_shell()
    console = Console(record=True, width=COLUMNS, file=io.StringIO())
    console.print(Text.from_ansi(screen))
    target = Path(__file__).parents[1] / "docs" / "terminal.svg"
    picture = console.export_svg(title="warmline, with a scripted model", theme=MONOKAI)
    # Without its web fonts, so that it shows offline.
    target.write_text(re.sub(r"@font-face \{.*?\}", "", picture, flags=re.DOTALL))


if __name__ == "__main__":
    main()
