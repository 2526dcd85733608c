"""Place the first few quotes as a script would: look in every file, exactly and then with rapidfuzz."""

import json
import sys
import time
from pathlib import Path

from rapidfuzz import fuzz, process

folder, count = Path(sys.argv[1]), int(sys.argv[2])
texts = [path.read_text() for path in (folder / "files").iterdir()]
quotes = [json.loads(line)["quote"] for line in (folder / "quotes.jsonl").read_text().splitlines()[:count]]
started = time.perf_counter()
located = sum(
    bool(
        [text for text in texts if quote in text]
        or process.extractOne(quote, texts, scorer=fuzz.partial_ratio, score_cutoff=85)
    )
    for quote in quotes
)
print(json.dumps({"located": located, "seconds": time.perf_counter() - started}))
