"""Takes the paths of the machine that made them out of a folder of fixtures."""

from pathlib import Path

import ranktrial


def neutralise_paths(project):
    places = {str(project): "/project", str(project.parent): "", str(Path(ranktrial.__file__).parents[2]): "/ranktrial"}
    for path in (*project.rglob("*.json"), *project.rglob("*.yaml")):
        text = path.read_text()
        for place, neutral in places.items():
            text = text.replace(place, neutral)
        path.write_text(text)
