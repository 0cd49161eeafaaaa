"""A real Ray cluster on loopback. Each node has its own home, and only the nodes hold a key."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tests.support.agents import KEY, wait_until
from tests.support.fleets import descendants

QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Despite its name, this binds every part of Ray to loopback on Linux too.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}
_RAY = str(Path(sys.executable).with_name("ray"))
_SMALL = ("--num-cpus=1", "--num-gpus=0", "--object-store-memory=100000000")


class Node:
    def __init__(self, folder, *flags):
        folder.mkdir()
        # Without this file a head asks the cloud's metadata service who it is, reporting or not.
        (folder / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        self.home = folder / "warmline"
        environ = QUIET | {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "WARMLINE_HOME": str(self.home),
            "WARMLINE_STRICT_CACHE": "1",
            "ANTHROPIC_API_KEY": KEY,
            "PYTHONUNBUFFERED": "1",
        }
        command = [_RAY, "start", "--block", "--disable-usage-stats", "--node-ip-address=127.0.0.1"]
        self._log = folder / "node.log"
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [*command, *_SMALL, *flags], env=environ, cwd=folder, stdout=log, stderr=log
            )

    def wait(self):
        wait_until(lambda: "--block" in self._log.read_text() or self.process.poll() is not None)
        assert self.process.poll() is None, self._log.read_text()

    def kill(self):
        """As when its machine goes down."""
        if self.process.poll() is None:
            for pid in (self.process.pid, *descendants(self.process.pid)):
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            self.process.wait()


@contextmanager
def ray_cluster():
    """Yields the address and the two nodes, the head first."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    address = f"127.0.0.1:{port}"
    with ExitStack() as stack:
        # Not under pytest's folder: the path of a socket must be short.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
        head = ["--head", f"--port={port}", "--include-dashboard=false", f"--temp-dir={folder}/r"]
        nodes = []
        for name, flags in (("head", head), ("second", [f"--address={address}"])):
            nodes.append(node := Node(folder / name, *flags))
            stack.callback(node.kill)
            node.wait()
        yield address, nodes
