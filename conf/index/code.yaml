# Splits snake_case and camelCase names into words, and keeps the whole name too.
defaults:
  - standard
  - _self_

params:
  analyzer: code

settings:
  analysis:
    tokenizer:
      identifiers: { type: pattern, pattern: '\W+', flags: UNICODE_CHARACTER_CLASS }
    filter:
      name_parts: { type: word_delimiter, preserve_original: true }
      # Rare in code and common in questions, so they would weigh as much as a name.
      question_words:
        type: stop
        stopwords: [what, which, who, whose, when, where, why, how, do, does, did, can, could, should, would, i, you]
    analyzer:
      code:
        tokenizer: identifiers
        filter: [name_parts, lowercase, stop, question_words, porter_stem]

mappings:
  properties:
    path: { type: text, analyzer: "${index.params.analyzer}" }
