"""A connection to one node, with a timeout on the whole reply."""

from elastic_transport import NodeConfig, Urllib3HttpNode

from ranktrial.runtime.deadlines import bound_replies


class TimedNode(Urllib3HttpNode):
    """A node whose timeout limits the whole reply, and not only each read from the socket."""

    def __init__(self, config: NodeConfig) -> None:
        super().__init__(config)
        bound_replies(self.pool)
