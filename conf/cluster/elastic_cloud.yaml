# A serverless project has no Cloud ID: use cluster=elasticsearch with its URL.
cloud_id: ???
username: null
password_env: null
api_key_env: null # the name of the environment variable, never the secret
timeout: 60
concurrency: 4
