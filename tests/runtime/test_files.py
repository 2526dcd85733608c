import hashlib
import json

import pytest

from ranktrial.runtime.files import FileSet, compact_json


@pytest.mark.parametrize("text", ["plain", "5 µm at 20°", "\x9b31m", "cut \ud83d", "cut \ud83d \x9b"])
def test_compact_json_holds_any_text_and_no_terminal_code(text):
    written = compact_json({1: [text]})
    assert (json.loads(written), "\x9b" in written) == ({"1": [text]}, False)


@pytest.mark.parametrize("text", ["é\r\n", b"\xff", ["a\n", "\ud83d\n"]])
def test_a_checksum_is_that_of_the_file_as_written(tmp_path, text):
    with FileSet(tmp_path) as files:
        files.add("file", text)
        given = files.sha256("file")
    assert given == hashlib.sha256((tmp_path / "file").read_bytes()).hexdigest()
