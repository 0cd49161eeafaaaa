import json
import signal
import subprocess
import sys
from pathlib import Path

import httpx2
import pytest

from warmline.errors import InputError
from warmline.lab.script_file import read_script

SCRIPT = Path(__file__).parents[1] / "fixtures" / "lab-script-1.json"
BODY = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "Hi"}]}


def test_serve_answers_from_the_file_and_reports_each_request():
    command = [sys.executable, "-m", "warmline", "lab", "serve", SCRIPT, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            url = json.loads(server.stdout.readline())["url"]
            with httpx2.Client(base_url=url, trust_env=False) as client:
                bodies = [BODY | {"messages": []}] + [BODY] * 5
                replies = [client.post("/v1/messages", json=body).json() for body in bodies]
            server.send_signal(signal.SIGINT)
            lines = [json.loads(line) for line in server.stdout]
            assert server.wait() == 130
        finally:
            server.kill()
    assert [line["status"] for line in lines] == [400, 429, 200, 200, 500, 200]
    assert "at least one message" in lines[0]["rejection"]
    assert lines[-1]["usage"] == {"uncached": 1, "cache_write": 0, "cache_read": 0, "output": 2}
    assert [reply["content"][-1]["input"] for reply in replies[2:4]] == [{"path": "café.md"}, {}]


def test_a_script_saved_on_windows_is_the_same(tmp_path):
    path = tmp_path / "script.json"
    path.write_bytes(b"\xef\xbb\xbf" + SCRIPT.read_bytes().replace(b"\n", b"\r\n"))
    assert read_script(path) == read_script(SCRIPT)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not a lab script"),
        (b'{"steps": [{"txt": "Hi"}]}', r"unknown field `txt` - at `\$.steps\[0\]`"),
        (b'{"steps": [{"text": "caf\xe9"}]}', "Write UTF-8"),
        (b'{"steps": [{"fault": {"status": 42}}]}', "status"),
        (b'{"steps": [{"fault": {"headers": {"a": "b\\n"}}}]}', "headers"),
        (b'{"steps": [{"fault": {}, "text": "Hi"}]}', "both a fault and a reply"),
        (b'{"format": 2, "scenes": []}', "Upgrade"),
        (b" " * 10_000_001, "the most"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_script_is_explained(tmp_path, content, message):
    path = tmp_path / "script.json"
    path.write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_script(path)
