import os
import re
from pathlib import Path

import pytest

_FOREIGN = re.compile(
    r"ANTHROPIC|OPENAI|CLAUDE|CODEX|GEMINI|DEEPSEEK|OPENROUTER|NEURALWATT|OLLAMA|VLLM|^XDG_|^GIT_"
    r"|^AWS_|^AZURE_|^GOOGLE_|^CLOUD_ML_|^CLOUDSDK_|^BROWSER$"
    r"|_API_KEY$|_BASE_URL$|_PROXY$|^WARMLINE_(?!DATA$|TEST_)",
    re.IGNORECASE,
)


@pytest.fixture(autouse=True)
def scratch_home(tmp_path_factory, monkeypatch):
    """No test sees the developer's keys, endpoints, settings or transcripts."""
    for name in filter(_FOREIGN.search, list(os.environ)):
        monkeypatch.delenv(name)
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("WARMLINE_HOME", str(home / "warmline"))
    monkeypatch.setenv("CLAUDE_CODE_MANAGED_SETTINGS_PATH", str(home / "managed"))
    monkeypatch.setenv("WARMLINE_STRICT_CACHE", "1")
    # No cloud's library may ask a metadata server for credentials, nor a test use a real keyring.
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.fail.Keyring")
    for person in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{person}_NAME", "Test")
        monkeypatch.setenv(f"GIT_{person}_EMAIL", "test@example.invalid")
    return home


@pytest.fixture(scope="session")
def public_data():
    if not os.environ.get("WARMLINE_DATA"):
        pytest.skip("set WARMLINE_DATA to the folder of public traces and transcripts")
    return Path(os.environ["WARMLINE_DATA"])
