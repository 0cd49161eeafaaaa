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

RAY_ENVIRON = {
    "RAY_AUTH_TOKEN": os.urandom(32).hex(),
    "RAY_USAGE_STATS_ENABLED": "0",
}
_RAY = str(Path(sys.executable).with_name("ray"))
# Ray would replace 127.0.0.1 with the address of the machine on its network.
_HEAD_IP, _SECOND_IP = "127.0.0.2", "127.0.0.3"
_SMALL = ("--num-cpus=1", "--num-gpus=0", "--object-store-memory=100000000")


class Node:
    def __init__(self, folder, ip, *flags):
        folder.mkdir()
        # Without this file a head asks the cloud's metadata service who it is, reporting or not.
        (folder / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        self.home = folder / "warmline"
        environ = RAY_ENVIRON | {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "WARMLINE_HOME": str(self.home),
            "CLAUDE_CODE_MANAGED_SETTINGS_PATH": str(folder / "managed"),
            "WARMLINE_STRICT_CACHE": "1",
            "ANTHROPIC_API_KEY": KEY,
            "PYTHONUNBUFFERED": "1",
        }
        command = [_RAY, "start", "--block", "--disable-usage-stats", f"--node-ip-address={ip}"]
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
    with socket.create_server((_HEAD_IP, 0)) as probe:
        port = probe.getsockname()[1]
    address = f"{_HEAD_IP}:{port}"
    with ExitStack() as stack:
        # Not under pytest's folder: the path of a socket must be short.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
        head = ["--head", f"--port={port}", "--include-dashboard=false", f"--temp-dir={folder}/r"]
        nodes = []
        for ip, flags in ((_HEAD_IP, head), (_SECOND_IP, [f"--address={address}"])):
            nodes.append(node := Node(folder / ip, ip, *flags))
            stack.callback(node.kill)
            node.wait()
        yield address, nodes
