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
    analyzer:
      code:
        tokenizer: identifiers
        filter: [name_parts, lowercase, stop, porter_stem]

mappings:
  properties:
    path: { type: text, analyzer: "${index.params.analyzer}" }
