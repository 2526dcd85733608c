"""Jobs are matched by their queries' ids, which a new export may have given to other texts."""

from collections.abc import Sequence

from ranktrial.core.records import Query
from ranktrial.errors import counted, some_of
from ranktrial.formats.text.query_keys import folded
from ranktrial.runtime.short_paths import shortened
from ranktrial.store.job_folder import JobFolder


def reworded(earlier: JobFolder, queries: Sequence[Query], name: str) -> list[str]:
    """Warn of queries whose text differs from a job's.

    It is no error, since new wordings may be the change on trial.
    """
    texts = {query.id: query.text for query in earlier.queries}
    differing = (query for query in queries if texts.get(query.id, query.text) != query.text)
    if not (changed := [query for query in differing if folded(texts[query.id]) != folded(query.text)]):
        return []
    qid, new, old = (some_of([text]) for text in (changed[0].id, changed[0].text, texts[changed[0].id]))
    return [
        f"{counted(len(changed), 'query id has', 'query ids have')} another text in {name} than in "
        f"{shortened(earlier.path)}: {qid} is {new} in place of {old}. Unless that is the change, run both on one file."
    ]
