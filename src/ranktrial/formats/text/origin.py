"""Where rows came from, so that an error or a warning can name the place."""

from ranktrial.errors import InputError


class Origin:
    """The file, or the named object in memory such as "the run", that errors and warnings refer to."""

    def __init__(self, name: str, warnings: list[str] | None = None, unit: str = "row") -> None:
        self.name = name
        self.warnings = [] if warnings is None else warnings
        """Warnings are added here while the input is read."""
        self.unit = unit
        """What is counted in a location: `row` or `line`."""

    def by_row(self) -> "Origin":
        """Return the same origin for the items of a list, which are counted as rows whatever their lines."""
        return Origin(self.name, self.warnings)

    def place(self, number: int | None) -> str:
        """Return a location such as "qrels.txt, line 7", or the bare name if there is no number."""
        return f"{self.name}, {self.unit} {number}" if number else self.name

    def error(self, number: int | None, message: str) -> InputError:
        return InputError(f"{self.place(number)}: {message}")

    def warn(self, message: str) -> None:
        """Add a warning that starts with this origin's name, unless it was given before."""
        warning = f"{self.name}: {message}"
        if warning not in self.warnings:
            self.warnings.append(warning)
