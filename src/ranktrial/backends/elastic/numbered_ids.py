"""These names are in target.py."""

from ranktrial.backends.elastic.target import NumberedIds, numbering_pays

__all__ = ["NumberedIds", "numbering_pays"]
