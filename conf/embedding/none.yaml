# No model. Vectors that come with the data are still used.
model: null
similarity: cosine
