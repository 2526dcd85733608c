"""An OpenSearch node on loopback that installs, starts and stops itself."""

from ranktrial.backends.local_node.lifecycle import LocalEngine

__all__ = ["LocalEngine"]
