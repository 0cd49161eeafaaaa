"""What a peer can reach, tried on servers and files of the test's own."""

import socket
from contextlib import suppress

import pytest
from msgspec.structs import replace

from tests.support.peers import INSTALLED
from warmline.errors import WarmlineError
from warmline.lab.peers import isolation
from warmline.lab.peers.driver import Package, Setup, driver_named
from warmline.lab.peers.install import InstalledPeers
from warmline.lab.peers.scenarios import Turn
from warmline.lab.peers.user import User
from warmline.lab.provider import LabProvider

needs_bubblewrap = pytest.mark.skipif(not isolation.is_available(), reason="needs bubblewrap")


def python_as_peer(code, folder, url, timeout=60):
    driver = replace(driver_named("warmline"), program="python", usual=Setup(("-c",)))
    User(driver, INSTALLED, folder, {"a.txt": "a"}).take(Turn(code), url, timeout)
    return (folder / "output-1.txt").read_text()


@pytest.mark.parametrize("confined", [pytest.param(True, marks=needs_bubblewrap), False])
def test_a_peer_gets_a_scratch_home_and_none_of_the_environment(confined, tmp_path, monkeypatch):
    monkeypatch.setattr(isolation, "is_available", lambda: confined)
    monkeypatch.setenv("A_TOKEN", "private")
    seen = python_as_peer("import os; print(os.environ)", tmp_path, "http://127.0.0.1:8000")
    assert "private" not in seen
    assert f"'HOME': '{tmp_path / 'home'}'" in seen


@needs_bubblewrap
def test_a_peer_reaches_the_lab_and_no_other_server(tmp_path):
    with LabProvider([]) as lab, socket.create_server(("127.0.0.1", 0)) as other:
        code = f"""
import http.client, socket
lab = http.client.HTTPConnection("{lab.url.removeprefix("http://")}")
lab.request("POST", "/nowhere")
print(lab.getresponse().status, socket.socket().connect_ex({other.getsockname()}) == 0)
"""
        assert python_as_peer(code, tmp_path, lab.url) == "404 False\n"


@needs_bubblewrap
def test_a_peer_writes_only_to_its_own_folder(tmp_path):
    code = f"open('mine', 'w'); open('{tmp_path}/beside', 'w')"
    with suppress(WarmlineError):
        python_as_peer(code, tmp_path / "user", "http://127.0.0.1:8000")
    assert (tmp_path / "user/shop/mine").exists()
    assert not (tmp_path / "beside").exists()


def test_a_peer_that_hangs_is_stopped(tmp_path):
    with pytest.raises(WarmlineError, match="still running"):
        python_as_peer("import time; time.sleep(600)", tmp_path, "http://127.0.0.1:8000", 0.3)


def test_a_failed_install_leaves_the_peer_missing(tmp_path, monkeypatch):
    npm = tmp_path / "npm"
    npm.write_text("#!/bin/sh\necho no such version >&2\nexit 1\n")
    npm.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    driver = replace(driver_named("pi"), runtime=None, package=Package("npm", "peer", "1.0"))
    installed = InstalledPeers(tmp_path / "peers")
    with pytest.raises(WarmlineError, match=r"peer 1\.0 did not install:\nno such version"):
        installed.install(driver)
    assert not installed.has(driver)
