import ast
import re
from pathlib import Path

import pytest

import warmline

ROOT = Path(warmline.__file__).parent
PACKAGES = [path for path in ROOT.rglob("__init__.py") if "sample" not in path.parts]


@pytest.mark.parametrize("init", PACKAGES, ids=lambda path: str(path.parent.relative_to(ROOT)))
def test_every_package_states_its_effect_on_the_cache(init):
    assert "KV cache effect:" in ast.get_docstring(ast.parse(init.read_text()))


def test_only_the_agents_own_package_reaches_into_its_parts():
    """An import contract cannot see an attribute."""
    outside = [path for path in ROOT.rglob("*.py") if not path.is_relative_to(ROOT / "agent")]
    assert [path for path in outside if re.search(r"agent\.parts\b", path.read_text())] == []
