"""A node whose timeout bounds the whole reply."""

import socket
from functools import partial
from typing import Any, cast

from elastic_transport import NodeConfig, Urllib3HttpNode
from urllib3 import HTTPResponse
from urllib3.connection import HTTPConnection

from ranktrial.runtime.deadlines import deadline


class _WholeReplyInTime(HTTPConnection):
    def getresponse(self) -> HTTPResponse:  # type: ignore[override]
        """It reads the body too. The plain socket's shutdown leaves the TLS state to the reading thread."""
        with deadline(cast(float, self.timeout), partial(socket.socket.shutdown, self.sock, socket.SHUT_RDWR)):
            return super().getresponse()


class TimedNode(Urllib3HttpNode):
    def __init__(self, config: NodeConfig) -> None:
        super().__init__(config)
        pool: Any = self.pool
        pool.ConnectionCls = type(pool.ConnectionCls.__name__, (_WholeReplyInTime, pool.ConnectionCls), {})
