import re
from pathlib import Path

import pytest

from warmline.config.load import load_settings
from warmline.config.places import Home

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_example_settings_load(tmp_path):
    example = re.search(r"```toml\n(.*?)```", (ROOT / "docs/settings.md").read_text(), re.DOTALL)
    (tmp_path / "config.toml").write_text(example[1])
    settings = load_settings(Home(tmp_path, tmp_path), tmp_path, {}, pytest.fail)
    assert settings.role("reviewer", "subagent").read_only
