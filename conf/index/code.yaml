# Splits snake_case and camelCase names into words, and keeps the whole name too.
# Where a script has no spaces, each character and each pair of characters is a word. So it is in Korean, whose words
# carry their particles.
defaults:
  - standard
  - _self_

params:
  analyzer: code

settings:
  analysis:
    char_filter:
      character_pairs:
        type: pattern_replace
        pattern: |-
          ([\p{IsHan}\p{IsHiragana}\p{IsKatakana}ー\p{IsHangul}\p{IsThai}\p{IsLao}\p{IsKhmer}\p{IsMyanmar}]\p{M}*)
          (?=([\p{IsHan}\p{IsHiragana}\p{IsKatakana}ー\p{IsHangul}\p{IsThai}\p{IsLao}\p{IsKhmer}\p{IsMyanmar}]\p{M}*)?)
        flags: COMMENTS
        replacement: " $1 $1$2 "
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
        char_filter: [character_pairs]
        tokenizer: identifiers
        filter: [cjk_width, name_parts, lowercase, stop, question_words, porter_stem]

mappings:
  properties:
    path: { type: text, analyzer: "${index.params.analyzer}" }
