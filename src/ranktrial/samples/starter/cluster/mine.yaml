# Use it with: ranktrial cluster=mine index=existing index.name=products dataset=mine
url: https://localhost:9200
api_key_env: ELASTIC_API_KEY # the variable's name; the secret itself never goes in a file
ca_certs: null # for a private certificate authority
