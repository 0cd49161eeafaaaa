import sys
from pathlib import Path

# `python -m` puts the current folder first, where a repository could shadow a lazy import.
if not sys.flags.safe_path and Path(sys.path[0]) == Path.cwd():
    del sys.path[0]

from warmline.cli import main

main()
