url: ??? # or a list of nodes
username: null
password_env: null # the name of the environment variable, never the secret
api_key_env: null
ca_certs: null
verify_certs: true
timeout: 60
concurrency: 4
