"""The choice of the loopback port that a node listens on."""

import errno
import secrets
import socket

from ranktrial.backends.local_node.record import wait_until

# These lie below the ephemeral ports of outgoing connections, so a port stays free between runs.
_PORTS = range(20_000, 30_000)


def free_port(preferred: int | None = None) -> int:
    # A node that was killed a moment ago may still hold its port.
    if preferred and wait_until(lambda: is_port_free(preferred), seconds=1):
        return preferred
    while True:
        port = secrets.choice(_PORTS)
        if is_port_free(port):
            return port


def is_port_free(port: int) -> bool:
    with socket.socket() as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)  # The node binds in the same way.
        try:
            listener.bind(("127.0.0.1", port))
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
            return False
    return True
