"""A script that forwards one port out of the sandbox: `port_forward.py CHANNEL PORT COMMAND...`.

Listens on the sandbox's own loopback, hands that socket to the lab, and becomes the command.
"""

import os
import signal
import socket
import sys

if __name__ == "__main__":
    channel_number, port, *command = sys.argv[1:]
    with (
        socket.socket(fileno=int(channel_number)) as channel,
        socket.create_server(("127.0.0.1", int(port))) as listener,
    ):
        socket.send_fds(channel, [b"."], [listener.fileno()])
    # Python ignores this signal, and the command would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(command[0], command)
