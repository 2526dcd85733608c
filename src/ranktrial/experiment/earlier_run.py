"""A command whose config is refused must not leave an earlier run's results in its folder either."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from ranktrial.config.composer import Composer
from ranktrial.config.named_paths import named_inputs, named_output
from ranktrial.errors import RanktrialError
from ranktrial.formats.text.text_file import PathLike
from ranktrial.store.output_folder import OutputFolder


@contextmanager
def planning(words: Sequence[str], config_dir: PathLike | None, config_name: str | None = None) -> Iterator[Composer]:
    """Yield the composer for a job's or a sweep's words, and move earlier results aside if the block fails."""
    composer = None
    try:
        yield (composer := Composer(config_dir, config_name))
    except Exception as error:
        _withdraw_earlier_run(words, composer, error)
        raise


def _withdraw_earlier_run(words: Sequence[str], composer: Composer | None, error: Exception) -> None:
    """Clear the output folder, if the words and the config still name it. Only the command's own error is reported."""
    if not all("=" in word or word.startswith("~") for word in words):
        return  # A stray word, such as a late 'check', may mean that no run was wanted.
    with suppress(RanktrialError, OSError):
        if (folder := named_output(words, composer)) is not None:
            with OutputFolder(folder, named_inputs(words, composer)) as output:
                output.clear()
                output.tell_of_earlier_results(error)
