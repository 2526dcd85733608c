"""A sweep's jobs that have searched, and wait for their judge."""

import pickle
from pathlib import Path

from ranktrial.config.composer import Functions, PlannedJob
from ranktrial.experiment import job_backend
from ranktrial.experiment.finished_job import finish_job
from ranktrial.experiment.job import cleared_folder, search_job
from ranktrial.experiment.judged_jobs import PoolLabels, judged_together, pool_key
from ranktrial.experiment.searched_job import SearchedJob
from ranktrial.runtime.journal import Journal
from ranktrial.runtime.progress import Progress
from ranktrial.store.output_folder import OutputFolder


class WaitingJobs:
    """The jobs that wait for a judge. Each may have searched in another process, so each leaves a file."""

    def __init__(self, token: str, progress: Progress) -> None:
        # The sweep's random token is in the name, so only its own files are unpickled.
        # The name has the form of a half-written file's, so that a later run clears it.
        self._name = f".searched-{token[8:]}.{token[:8]}.partial"
        self._progress = progress

    def search(self, job: PlannedJob, folder: Path) -> None:
        """Run a job's searches, and leave the result in its folder."""
        journal = Journal(self._progress, job.config.reuses_results, job.config.resume)
        with cleared_folder(job, folder) as output, journal:
            searched = search_job(job, self._progress, journal, job_backend.open_backend)
            (output.path / self._name).write_bytes(pickle.dumps(searched.portable()))

    def judged(self, folders: list[Path], functions: Functions) -> dict[Path, PoolLabels]:
        """Judge the pools of the jobs that wait in these folders, and return the labels for each folder."""
        pools: dict[str, list[Path]] = {}
        for folder in folders:
            if (folder / self._name).is_file():
                pools.setdefault(pool_key(self._read(folder)), []).append(folder)
        labels: dict[Path, PoolLabels] = {}
        for pool in pools.values():
            labels |= dict.fromkeys(pool, judged_together(map(self._read, pool), functions, self._progress))
        return labels

    def finish(self, folder: Path, labels: PoolLabels) -> None:
        """Score a waiting job with the judge's labels, and save it."""
        finish_job(labels.given_to(self._read(folder)), OutputFolder(folder))

    def discard(self, folders: list[Path]) -> None:
        for folder in folders:
            (folder / self._name).unlink(missing_ok=True)

    def _read(self, folder: Path) -> SearchedJob:
        searched: SearchedJob = pickle.loads((folder / self._name).read_bytes())
        return searched
