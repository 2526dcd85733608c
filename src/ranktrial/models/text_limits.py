"""How much of a corpus an embedding model reads, given that it cuts each text at a limit of tokens.

A local model's tokenizer shows that exactly. An endpoint shows only where it cuts the texts that it is asked about.
"""

import heapq
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from statistics import median_low

from ranktrial.core.job_facts import EmbeddedText
from ranktrial.models.tokenizer import Tokenizer, estimated_tokens
from ranktrial.runtime.work import batched

ALWAYS_READ = 128
"""A text of up to this many bytes fits any model."""
_SAMPLED_CHARACTERS = 50
_PROBED_IN_A_SCRIPT = 3
_COUNTED_AT_ONCE = 256


@dataclass(frozen=True)
class TokenLimit:
    tokenizer: Tokenizer
    tokens: int
    """How many tokens of a document the model reads, beside its prompt and its special tokens."""


def counted_share(texts: Iterable[str], limit: TokenLimit) -> EmbeddedText:
    sizes = Counter(size for batch in batched(texts, _COUNTED_AT_ONCE) for size in limit.tokenizer.counts(batch))
    return _share([(sizes, limit.tokens)], limit.tokens)


def probed_share(texts: Iterable[str], characters_read: Callable[[str], int]) -> EmbeddedText:
    """Estimate the share from where the model cuts the largest texts. Each script has its own, as tokens differ."""
    sizes: dict[str, Counter[int]] = defaultdict(Counter)
    largest: dict[str, list[tuple[int, str]]] = defaultdict(list)
    for text in texts:
        script, size = main_script(text), estimated_tokens(text)
        sizes[script][size] += 1
        if len(text.encode(errors="replace")) > ALWAYS_READ:
            largest[script] = heapq.nlargest(_PROBED_IN_A_SCRIPT, {*largest[script], (size, text)})
    limits = {}
    for script, probed in largest.items():
        read = [text[: characters_read(text)] for _, text in probed]
        cut = [
            min(size - 1, estimated_tokens(start))
            for (size, text), start in zip(probed, read, strict=True)
            if start != text
        ]
        if cut:
            limits[script] = median_low(cut)
    return _share([(counts, limits.get(script)) for script, counts in sizes.items()], None)


def _share(groups: list[tuple[Counter[int], int | None]], known_limit: int | None) -> EmbeddedText:
    """Add up groups of texts. Each has its number of texts by their size in tokens, and its limit if it has one."""
    tokens = lost = n_texts = n_cut = 0
    for sizes, limit in groups:
        for size, count in sizes.items():
            excess = 0 if limit is None else max(0, size - limit)
            tokens, lost = tokens + size * count, lost + excess * count
            n_texts, n_cut = n_texts + count, n_cut + (count if excess else 0)
    return EmbeddedText(1 - lost / max(1, tokens), n_texts, n_cut, known_limit)


def main_script(text: str) -> str:
    """Return the script of most of a text's letters and digits, such as LATIN, HIRAGANA or DIGIT."""
    sample = filter(str.isalnum, text[:: len(text) // _SAMPLED_CHARACTERS + 1])
    scripts = Counter(unicodedata.name(char, "").partition(" ")[0] for char in sample)
    return max(scripts, key=scripts.__getitem__, default="")
