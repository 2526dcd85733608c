# Any OpenAI-compatible embeddings endpoint.
url: ??? # up to and including /v1
model: ???
api_key_env: null # the name of the environment variable, never the secret
batch_size: 64
