"""What a job needs of the system that it searches."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

from ranktrial.core.job_facts import EngineInfo, IndexFacts
from ranktrial.experiment.job_inputs import JobInputs
from ranktrial.retrieval.documents import DocumentSource
from ranktrial.retrieval.searcher import Searcher
from ranktrial.runtime.journal import Journal
from ranktrial.runtime.progress import Progress


@dataclass(frozen=True)
class BackendFacts:
    """What a report says about the searched system. Most of it applies only to a cluster."""

    engine: EngineInfo | None = None
    index: IndexFacts | None = None
    index_fingerprint: str | None = None
    corpus_fingerprint: str | None = None
    dense: str | None = None
    warnings: Sequence[str] = ()


class Backend(ABC):
    """The system that a job searches. A job calls `build`, then searches, and then asks for the `facts`."""

    id_setting: str | None = "dataset.id_field"
    """The config key to check if no labelled document is found, or None if it is unknown what a search can find."""
    prefers_hits = False
    """Whether its documents should be read only for what the hits lack."""

    def build(self) -> None:  # noqa: B027
        """Create whatever must exist before a search, such as an index."""

    @abstractmethod
    def searcher(self, name: str) -> Searcher:
        """Return the searcher for one of the config's named searches."""

    @abstractmethod
    def documents(self) -> DocumentSource: ...

    def titles(self, ids: Iterable[str]) -> dict[str, str]:
        return self.documents().titles(ids)

    def facts(self) -> BackendFacts:
        return BackendFacts()


OpenBackend = Callable[[JobInputs, Progress, Journal], AbstractContextManager[Backend]]
