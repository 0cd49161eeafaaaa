"""For `make run`: exits 0 if a model is configured, or if the settings need mending."""

import os
import sys
from pathlib import Path

from warmline.config.load import load_settings
from warmline.config.places import Home, repository_root
from warmline.errors import InputError

if __name__ == "__main__":
    try:
        settings = load_settings(
            Home.find(), repository_root(Path.cwd()), os.environ, lambda _: None
        )
    except InputError:
        sys.exit(0)
    sys.exit(0 if settings.model else 1)
