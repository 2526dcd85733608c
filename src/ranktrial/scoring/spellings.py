"""These names are defined in `measures`."""

from ranktrial.scoring.measures import (
    OFFICIAL,
    Spellings,
    key_among,
    named_cutoffs,
    other_spellings,
    parse_measure,
    parse_measures,
    words_of,
)

__all__ = [
    "OFFICIAL",
    "Spellings",
    "key_among",
    "named_cutoffs",
    "other_spellings",
    "parse_measure",
    "parse_measures",
    "words_of",
]
