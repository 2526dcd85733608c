"""What the user says about how their files are to be read."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Reading:
    encoding: str | None = None
    """The encoding of the files that are not UTF-8."""
    query_field: str | None = None
    """Which field of a query is its text."""
    query_param: str | None = None
    """Which param of a _rank_eval or RRE file is the query's text."""
    conflicts: str = "error"
    label_map: Mapping[str, float] = field(default_factory=dict)


AS_IT_COMES = Reading()
