"""An OpenSearch node on loopback that installs, starts and stops itself."""

from ranktrial.engine.local.lifecycle import LocalEngine, LocalStatus

__all__ = ["LocalEngine", "LocalStatus"]
