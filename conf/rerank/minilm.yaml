# Needs the extra `neural`.
model: cross-encoder/ms-marco-MiniLM-L6-v2
top_n: 20
fields: [title, text]
