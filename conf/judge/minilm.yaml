# A local cross-encoder. It needs the extra `neural`, and no key.
model: cross-encoder/ms-marco-MiniLM-L6-v2
depth: 10
