"""A node whose timeout bounds the whole reply."""

from elastic_transport import NodeConfig, Urllib3HttpNode

from ranktrial.runtime.deadlines import bound_replies


class TimedNode(Urllib3HttpNode):
    def __init__(self, config: NodeConfig) -> None:
        super().__init__(config)
        bound_replies(self.pool)
