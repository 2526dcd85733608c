# Any OpenAI-compatible chat endpoint: OpenAI, Azure, Ollama, vLLM or llama.cpp. It is sent your queries and documents.
url: ??? # up to and including /v1
model: ???
api_key_env: null # the name of the environment variable, never the secret
prompt: null # a Jinja file of your own
depth: 10
max_pairs: null # the most that one command sends
