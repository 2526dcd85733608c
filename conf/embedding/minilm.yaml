# Needs the extra `neural`. Any other name on the Hugging Face hub, or a folder, works too.
model: sentence-transformers/all-MiniLM-L6-v2
fields: [title, text]
similarity: cosine
