"""A real llama.cpp server with a small real model, for tests of a real KV cache.

The program and the model are fetched once, into WARMLINE_TEST_CACHE (default `.cache/`).
"""

import fcntl
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2

_HERE = Path(__file__).parent
# SmolLM2's own template drops tools and calls without a word.
_TEMPLATE = _HERE / "smollm2_tools.jinja"
_START_SECONDS = 120
# Taken before any test swaps HOME: the download clients keep their settings there.
_ENVIRONMENT = dict(os.environ)
_CACHE = Path(os.environ.get("WARMLINE_TEST_CACHE") or _HERE.parents[1] / ".cache").resolve()


@contextmanager
def llama_server(size="360M"):
    """Yields the base URL, with its /v1. `size` is "360M", or "135M", which makes no tool calls.

    With one slot and no spare copies, the server caches exactly the last request and its reply.
    """
    _CACHE.mkdir(parents=True, exist_ok=True)
    with (_CACHE / "llama.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        program, model = _program(), _model(size)
    port = _free_port()
    command = [
        *(program, "--model", model, "--chat-template-file", _TEMPLATE),
        *("--host", "127.0.0.1", "--port", str(port), "--offline", "--no-ui"),
        *("--ctx-size", "8192", "--parallel", "1", "--cache-ram", "0"),
        *("--temp", "0", "--n-predict", "64"),
    ]
    with tempfile.TemporaryFile() as log:
        # Threads that spin while they wait make a busy machine crawl.
        patient = os.environ | {"OMP_WAIT_POLICY": "PASSIVE"}
        server = subprocess.Popen(command, env=patient, stdout=log, stderr=log)
        try:
            _wait_until_healthy(server, f"http://127.0.0.1:{port}/health", log)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()
            server.wait()


def _program():
    if on_path := shutil.which("llama-server"):
        return on_path
    prefix = _CACHE / "llama.cpp"
    program = prefix / "bin" / "llama-server"
    if not program.exists():
        if not shutil.which("micromamba"):
            raise RuntimeError("The live tests need llama-server or micromamba on PATH.")
        create = ["micromamba", "create", "--yes", "--quiet", "--prefix", prefix]
        package = ["--override-channels", "--channel", "conda-forge", "llama.cpp=*=cpu*"]
        subprocess.run([*create, *package], env=_ENVIRONMENT, check=True)
    return program


def _model(size):
    name = f"SmolLM2-{size}-Instruct"
    model = _CACHE / f"{name}.gguf"
    if not model.exists():
        convert = [sys.executable, _HERE / "to_gguf.py", f"HuggingFaceTB/{name}", model]
        subprocess.run(convert, env=_ENVIRONMENT, check=True)
    return model


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def _wait_until_healthy(server, url, log):
    deadline = time.monotonic() + _START_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(httpx2.TransportError):
            if httpx2.get(url, trust_env=False).is_success:
                return
        time.sleep(0.2)
    log.seek(0)
    raise RuntimeError(
        f"llama-server did not start:\n{log.read().decode(errors='replace')[-2000:]}"
    )
