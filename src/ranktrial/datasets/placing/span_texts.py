"""What the spans of one run say, and how many tokens that is."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from ranktrial.core.records import Span
from ranktrial.datasets.placing.span_files import SpanFiles
from ranktrial.errors import InputError
from ranktrial.neural.tokenizer import DEFAULT_TOKENIZER, Tokenizer, tokenizer_named

LONGEST_SHOWN = 6000


@dataclass
class SpanTexts:
    """The texts of one run's spans, and their lengths in tokens."""

    files: SpanFiles | None = None
    tokenizer: str | None = None
    known: dict[str, str] = field(default_factory=dict)
    """Texts by span id: contexts as they came, or what a job kept, which is only the start of a long one."""
    tokens: dict[str, int] = field(default_factory=dict)
    """The number of tokens of each span that has been counted, by its id."""

    def shown(self, spans: Iterable[Span]) -> dict[str, str]:
        """Return the texts for a report by span id. Those that cannot be read are left out."""
        wanted = {span.id: span for span in spans}
        texts = {doc: self.known[doc][:LONGEST_SHOWN] for doc in wanted if doc in self.known}
        unknown = [span for doc, span in wanted.items() if doc not in texts]
        if self.files:
            with suppress(InputError):  # With offsets and a live index, nothing else reads the files.
                texts |= {span.id: text for span, text in self.files.texts_at(unknown, LONGEST_SHOWN).items()}
        return texts

    def whole(self, span: Span) -> str | None:
        """Return all of a span's text, or None if it is not available."""
        text = self.known.get(span.id, "")
        if len(text) >= span.length:
            return text
        if self.files and span.path in self.files.texts:
            return self.files.texts[span.path][span.start : span.end]
        return None

    def tokens_in(self, span: Span) -> int:
        if span.id not in self.tokens:
            text = self.whole(span)
            if text is None:
                raise InputError(
                    f"A budget of tokens needs the text of the hit '{span.id}'. Give its folder as --corpus."
                )
            self.tokens[span.id] = self.loaded_tokenizer().count(text)
        return self.tokens[span.id]

    def loaded_tokenizer(self) -> Tokenizer:
        return tokenizer_named("metrics.tokenizer", self.tokenizer or DEFAULT_TOKENIZER)
