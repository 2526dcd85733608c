# For chunks of files: the words of the text, plus those of the file's path.
kind: engine

params:
  path_boost: 1

template:
  query:
    bool:
      should:
        - match:
            text:
              query: "{{ question }}"
              # Otherwise a name split into parts must match as a phrase.
              auto_generate_synonyms_phrase_query: false
        - match:
            path:
              query: "{{ question }}"
              boost: "{{ params.path_boost }}"
              auto_generate_synonyms_phrase_query: false
