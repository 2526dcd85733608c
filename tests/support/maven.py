"""Fetches a server's own published build through Maven."""

import shutil
import subprocess
import tempfile
from pathlib import Path


class Unavailable(Exception):
    """This machine lacks a program that the server needs."""


class Refused(Unavailable):
    """The registry did not serve the build."""


def maven_zip(group, artifact, version):
    """The zip's path in the local repository. Maven runs only if it is not there yet."""
    repository = Path.home() / ".m2" / "repository"
    archive = repository.joinpath(*group.split("."), artifact, version, f"{artifact}-{version}.zip")
    if archive.exists():
        return archive
    if not shutil.which("mvn"):
        raise Unavailable(f"mvn is needed to fetch {artifact} {version}")
    coordinates = f"{group}:{artifact}:{version}:zip"
    options = ["-Dtransitive=false", f"-Dartifact={coordinates}", f"-Dmaven.repo.local={repository}"]
    fetch = subprocess.run(
        ["mvn", "--batch-mode", "--quiet", "dependency:get", *options],
        cwd=tempfile.gettempdir(),
        capture_output=True,
        text=True,
    )
    if not archive.exists():
        reason = (fetch.stdout + fetch.stderr).strip().partition("\n")[0]
        raise Refused(f"Maven could not fetch {coordinates}: {reason}")
    return archive
